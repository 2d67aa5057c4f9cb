#include "support/test.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char root[] = "/tmp/warpwatch-test-XXXXXX";
static pid_t root_owner;

uint64_t test_random(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

int64_t test_random_between(uint64_t *seed, int64_t lowest, int64_t highest)
{
    return lowest + (int64_t)(test_random(seed) % (uint64_t)(highest - lowest + 1));
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void remove_root(void)
{
    if (getpid() == root_owner)
        nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *test_folder(void)
{
    static char path[PATH_MAX];
    if (!root_owner) {
        assert_non_null(mkdtemp(root));
        root_owner = getpid();
        atexit(remove_root);
    }
    snprintf(path, sizeof(path), "%s/XXXXXX", root);
    assert_non_null(mkdtemp(path));
    return path;
}

void test_put(const char *folder, const char *relative_path, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, relative_path);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

const char *test_shared(const char *relative_path)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/../shared/%s", SOURCE_DIR, relative_path);
    if (access(path, R_OK) < 0)
        skip();
    return path;
}
