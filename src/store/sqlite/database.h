/* One connection to SQLite. All work happens between database_begin() and database_end(), where
 * failure is sticky: after the first, statements do nothing and yield no rows, and the end rolls
 * back and reports it. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

struct database {
    sqlite3 *handle;
    const char *name; /* for messages */
    int rc;           /* the first failure */
    struct error *err;
    unsigned depth; /* a visitor may begin a read inside a read */
    bool pinned;    /* all reads share one transaction, which ends with the connection */
    ARRAY(struct prepared) prepared;
};

enum access { ACCESS_READ, ACCESS_WRITE };

void database_begin(struct database *db, enum access access, struct error *err);
int database_end(struct database *db);
void database_close(struct database *db);

/* Each records a failure, unless there is one already. The first takes the code of a sink, whose
 * text is set unless it is -ENOMEM, and tells whether all is still well. */
bool database_check(struct database *db, int rc);
void database_fail(struct database *db, int rc, const char *what);
void database_fail_sqlite(struct database *db);

/* Binds integers to the parameters from ?1 on. The SQL is a literal, and is prepared only once.
 * NULL after a failure, which the functions below accept. */
#define QUERY(db, sql, ...)                                                                        \
    database_query((db), (sql), (const int64_t[]){__VA_ARGS__},                                    \
                   sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

sqlite3_stmt *database_query(struct database *db, const char *sql, const int64_t *numbers,
                             size_t count);

/* Binds a text, which must outlast the statement's run, to a later parameter. */
sqlite3_stmt *with_text(sqlite3_stmt *statement, int parameter, const char *text);

bool database_next(struct database *db, sqlite3_stmt *statement);

/* Runs a statement to its end. The second yields its first value, or `otherwise` for none. */
void database_run(struct database *db, sqlite3_stmt *statement);
int64_t database_number(struct database *db, sqlite3_stmt *statement, int64_t otherwise);

#define RUN(db, ...) database_run((db), QUERY((db), __VA_ARGS__))

void database_script(struct database *db, const char *sql);
int64_t database_pragma(struct database *db, const char *sql);

static inline int64_t column_number(sqlite3_stmt *statement, int column)
{
    return sqlite3_column_int64(statement, column);
}

const char *column_text(sqlite3_stmt *statement, int column); /* never NULL */
