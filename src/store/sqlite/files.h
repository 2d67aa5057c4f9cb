/* The files in the folder of a local store: their paths, their room and their identities. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define DATABASE_FILE "store.db"
#define LOCK_FILE "writers.lock"

/* The journal exists only during set-up. A writer keeps the others open. */
enum store_file { FILE_JOURNAL, FILE_DATABASE, FILE_LOG, FILE_INDEX, FILE_LOCK, STORE_FILES };

enum { FILE_NAME_MAX = 32 };

struct path {
    char text[PATH_MAX];
};

/* It is unique for as long as the file is kept open. */
struct file_identity {
    dev_t device;
    ino_t inode;
};

const char *files_name(enum store_file file);
struct path files_path(const char *folder, enum store_file file);
struct path files_folder(const char *folder); /* ends in a slash */
void files_remove(const char *folder, enum store_file file);

/* Takes some of the disk's free room, until the descriptor is closed. Negative if it cannot. */
int files_set_room_aside(const char *folder);

struct file_identity files_identify(const char *folder, enum store_file file);

/* False if the file is gone or is another; true if there is no telling. */
bool files_is_same(const char *folder, enum store_file file, struct file_identity identity);
