/* A store opened for questions: what it held at that moment, and its kernels, classified as they
 * are met. A snapshot belongs to one thread, and is closed before its one answer is sent. */
#pragma once

#include "kernels/category.h"
#include "kernels/demangler.h"
#include "store/store.h"

#define HOW_TO_RECORD "make a recording with 'warpwatch run -- CMD' or 'warpwatch import FILE'"

struct kernel {
    const char *name;        /* as stored: mangled, under live capture. Without its place */
    uint32_t id;             /* in a snapshot: the first of its numbers */
    struct kernel *namesake; /* the next with this name and, by its place, another category */
    enum work_kind kind;
    struct kernel_class class;
};

/* The name must outlast the kernel. */
void kernel_describe(struct kernel *kernel, const char *name, const struct rules *rules);

struct store_snapshot {
    struct store *store;
    const struct rules *rules;
    struct catalog catalog; /* a recording may be brief until a scope selects it */
    bool is_filtered;       /* the catalog has only the tracks that a filter picked */
    int64_t now_ns;
    struct names *kernel_names; /* to give to store_read_buckets() */
    ARRAY(struct kernel *) kernels;
    struct demangler *demangler;
};

/* `location` is as for store_open(); the rules outlive the snapshot. Always call snapshot_close().
 */
int snapshot_open(struct store_snapshot *snapshot, const char *location, const struct rules *rules,
                  struct error *err);

/* The same with only some of the recordings, at a cost that follows them. */
int snapshot_open_some(struct store_snapshot *snapshot, const char *location,
                       const struct catalog_filter *filter, const struct rules *rules,
                       struct error *err);

/* The same for a store that is already open, which the snapshot takes over, also on failure. */
int snapshot_adopt(struct store_snapshot *snapshot, struct store *store, const struct rules *rules,
                   struct error *err);
void snapshot_close(struct store_snapshot *snapshot);

/* Loads the labels, facts and tracks of an entry of the catalog. */
int snapshot_describe(struct store_snapshot *snapshot, const struct stored_recording *stored,
                      struct error *err);

/* The kernel of a cell, which places that give one category have in common. It lasts as long as the
 * snapshot. NULL when memory runs out. */
const struct kernel *snapshot_kernel(struct store_snapshot *snapshot, uint32_t id);

/* The kernel's name as people read it, which is worked out when first asked for. */
const char *snapshot_full_name(const struct store_snapshot *snapshot, const struct kernel *kernel);

/* These take an entry of the catalog. The first tells whether a recorder seems to be adding to it
 * still, and the second whether it ends in the future, since its clock was fast. */
bool snapshot_is_live(const struct store_snapshot *snapshot, const struct recording *recording);
bool snapshot_is_misdated(const struct store_snapshot *snapshot, const struct recording *recording);
