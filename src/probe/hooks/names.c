#include "probe/hooks/names.h"

#include <string.h>

#include "probe/common.h"

enum { FILTER_WORDS = 64 }; /* so that about one other name in fifty passes */

static _Atomic uint64_t filter[FILTER_WORDS];
static _Atomic bool filled;

static _Atomic uint64_t *word_of(const char *name, uint64_t *bit)
{
    uint64_t hash = hash_bytes(name, strlen(name));
    *bit = UINT64_C(1) << hash % 64;
    return &filter[hash / 64 % FILTER_WORDS];
}

static void add(const char *name)
{
    uint64_t bit;
    _Atomic uint64_t *bits = word_of(name, &bit);
    atomic_fetch_or(bits, bit);
}

bool may_name_a_hook(const char *name, const struct hook *hooks, int count)
{
    if (!atomic_load(&filled)) { /* threads that race here all set the same bits */
        for (int i = 0; i < count; i++)
            add(hooks[i].name);
        atomic_store(&filled, true);
    }
    uint64_t bit;
    _Atomic uint64_t *bits = word_of(name, &bit);
    return atomic_load(bits) & bit;
}
