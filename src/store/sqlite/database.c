#include "store/sqlite/database.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void database_fail(struct database *db, int rc, const char *what)
{
    if (db->rc == 0)
        db->rc = error_set(db->err, rc, "store %s: %s", db->name, what);
}

bool database_check(struct database *db, int rc)
{
    if (rc == -ENOMEM)
        database_fail(db, rc, "out of memory");
    else if (db->rc == 0)
        db->rc = rc;
    return db->rc == 0;
}

void database_fail_sqlite(struct database *db)
{
    int cause = sqlite3_system_errno(db->handle);
    switch (sqlite3_errcode(db->handle) & 0xff) {
    case SQLITE_NOMEM:
        database_check(db, -ENOMEM);
        break;
    case SQLITE_FULL:
        database_fail(db, -ENOSPC, "the disk is full");
        break;
    case SQLITE_BUSY:
        database_fail(db, -EBUSY, "another process keeps it locked");
        break;
    case SQLITE_READONLY:
        database_fail(db, -EACCES, "it cannot be written");
        break;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        database_fail(db, -EBADMSG, "the database is damaged, or is no store; move it away");
        break;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        database_fail(db, cause == ENOSPC || cause == EACCES ? -cause : -EIO,
                      cause ? strerror(cause) : sqlite3_errmsg(db->handle));
        break;
    default:
        database_fail(db, -EIO, sqlite3_errmsg(db->handle));
    }
}

/* sqlite3_column_text() gives NULL when memory runs out, and only the statement's next step or its
 * reset says so. */
static void reset(struct database *db, sqlite3_stmt *statement)
{
    if (sqlite3_reset(statement) == SQLITE_NOMEM)
        database_check(db, -ENOMEM);
}

static sqlite3_stmt *prepare(struct database *db, const char *sql)
{
    for (size_t i = 0; i < db->prepared.count; i++) {
        if (db->prepared.items[i].sql == sql) {
            reset(db, db->prepared.items[i].statement);
            return db->prepared.items[i].statement;
        }
    }
    sqlite3_stmt *statement = NULL;
    if (!array_reserve(&db->prepared, db->prepared.count + 1))
        database_check(db, -ENOMEM);
    else if (sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL))
        database_fail_sqlite(db);
    else
        db->prepared.items[db->prepared.count++] = (struct prepared){sql, statement};
    return statement;
}

sqlite3_stmt *database_query(struct database *db, const char *sql, const int64_t *numbers,
                             size_t count)
{
    sqlite3_stmt *statement = db->rc == 0 ? prepare(db, sql) : NULL;
    for (size_t i = 0; statement && i < count; i++)
        sqlite3_bind_int64(statement, (int)i + 1, numbers[i]);
    return statement;
}

sqlite3_stmt *with_text(sqlite3_stmt *statement, int parameter, const char *text)
{
    if (statement)
        sqlite3_bind_text(statement, parameter, text, -1, SQLITE_STATIC);
    return statement;
}

bool database_next(struct database *db, sqlite3_stmt *statement)
{
    int result = db->rc == 0 ? sqlite3_step(statement) : SQLITE_DONE;
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        database_fail_sqlite(db);
    return result == SQLITE_ROW;
}

void database_run(struct database *db, sqlite3_stmt *statement)
{
    while (database_next(db, statement))
        continue;
}

int64_t database_number(struct database *db, sqlite3_stmt *statement, int64_t otherwise)
{
    if (!database_next(db, statement))
        return otherwise;
    bool absent = sqlite3_column_type(statement, 0) == SQLITE_NULL;
    int64_t number = absent ? otherwise : column_number(statement, 0);
    database_run(db, statement);
    return number;
}

void database_script(struct database *db, const char *sql)
{
    if (db->rc == 0 && sqlite3_exec(db->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
        database_fail_sqlite(db);
}

int64_t database_pragma(struct database *db, const char *sql)
{
    return database_number(db, database_query(db, sql, NULL, 0), 0);
}

const char *column_text(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);
    return text ? (const char *)text : "";
}

/* Rolling back takes memory too. A transaction that stayed open would lock out other writers, so
 * this is tried again, and once more before the next. */
static void roll_back(struct database *db)
{
    enum { TRIES = 3 };
    for (int i = 0; i < TRIES && db->handle && !sqlite3_get_autocommit(db->handle); i++)
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
}

void database_begin(struct database *db, enum access access, struct error *err)
{
    db->err = err;
    if (db->depth++ > 0 || (db->pinned && !sqlite3_get_autocommit(db->handle)))
        return;
    roll_back(db);
    database_pragma(db, access == ACCESS_WRITE ? "BEGIN IMMEDIATE" : "BEGIN");
}

int database_end(struct database *db)
{
    if (--db->depth == 0) {
        for (size_t i = 0; i < db->prepared.count; i++)
            reset(db, db->prepared.items[i].statement);
        if (!db->pinned) {
            database_pragma(db, "COMMIT");
            roll_back(db);
        }
    }
    int rc = db->rc;
    db->rc = 0;
    return rc;
}

void database_close(struct database *db)
{
    for (size_t i = 0; i < db->prepared.count; i++)
        sqlite3_finalize(db->prepared.items[i].statement);
    free(db->prepared.items);
    sqlite3_close(db->handle);
    *db = (struct database){.name = db->name, .err = db->err};
}
