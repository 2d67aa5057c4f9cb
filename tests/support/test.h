/* What every unit test includes: cmocka and a few aids. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Defines a test that needs no fixture. */
#define TEST(name) static void name(void **state __attribute__((unused)))

/* A seeded generator for property tests. */
uint64_t test_random(uint64_t *seed);
int64_t test_random_between(uint64_t *seed, int64_t lowest, int64_t highest);

/* A new empty folder, removed when the program ends. The text lasts until the next call. */
const char *test_folder(void);

/* Writes a file, and makes the folders on the way to it. */
void test_put(const char *folder, const char *relative_path, const char *text);

/* The path of a file in the reference data beside the checkout; skips the test if it is absent. */
const char *test_shared(const char *relative_path);
