#include "cli/ask.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/ingest.h"
#include "store/bundle/bundle.h"
#include "surfaces/shell.h"

static const struct flag output_flags[] = {{"output", "FILE", "write to this file, not to stdout"},
                                           {0}};

/* A question on its way, and all that it owns. */
struct asking {
    const struct question *question;
    const struct arguments *args;
    struct rules *rules;
    struct store_snapshot stored, scratch[2];
    struct given_flag *flags; /* those given, then one for each id among the operands */
    size_t flag_count;
    struct buffer source;
    struct question_args question_args;
};

static int open_store(struct asking *asking, struct store_snapshot **out, struct error *err)
{
    *out = &asking->stored;
    if (asking->stored.store)
        return 0;
    return snapshot_open(*out, arguments_get(asking->args, "store"), asking->rules, err);
}

static int open_files(struct asking *asking, struct store_snapshot *snapshot, char **paths,
                      size_t count, struct error *err)
{
    return ingest_open_files(snapshot, (const char *const *)paths, count, asking->rules, err);
}

/* Ids begin with a date. A file of that name comes first. */
static bool is_recording_id(const char *operand)
{
    return isdigit((unsigned char)operand[0]) && !strpbrk(operand, "./") &&
           access(operand, F_OK) != 0;
}

static bool names_only_recordings(const struct arguments *args)
{
    for (int i = 0; i < args->operand_count; i++) {
        if (!is_recording_id(args->operands[i]))
            return false;
    }
    return true;
}

static void choose_recording(struct asking *asking, const char *flag_name, const char *id)
{
    asking->flags[asking->flag_count++] =
        (struct given_flag){question_find_flag(asking->question, flag_name), id};
}

/* One side of a comparison: a trace file, a bundle, or the id of a recording. */
static int open_side(struct asking *asking, int side, const char *flag_name,
                     struct store_snapshot **out, struct error *err)
{
    char **operand = &asking->args->operands[side];
    if (!is_recording_id(*operand)) {
        *out = &asking->scratch[side];
        return open_files(asking, *out, operand, 1, err);
    }
    choose_recording(asking, flag_name, *operand);
    return open_store(asking, out, err);
}

static int open_snapshots(struct asking *asking, struct error *err)
{
    const struct arguments *args = asking->args;
    struct question_args *question_args = &asking->question_args;
    if (args->operand_count > 1 && asking->question->subject == ABOUT_TWO_WINDOWS) {
        if (args->operand_count > 2)
            return error_set(
                err, -EINVAL,
                "%s takes two traces or recordings at most; import a trace of several files first",
                asking->question->name);
        int rc = open_side(asking, 0, "baseline-recording", &question_args->baseline, err);
        return rc < 0 ? rc : open_side(asking, 1, "recording", &question_args->snapshot, err);
    }
    if (args->operand_count > 0 && asking->question->subject == ABOUT_STORE &&
        !bundle_is_at(args->operands[0]))
        return error_set(err, -EINVAL, "%s takes only a bundle, which '%.80s' is not",
                         asking->question->name, args->operands[0]);
    question_args->snapshot = &asking->scratch[0];
    for (int i = 0; !question_args->from_files && i < args->operand_count; i++)
        choose_recording(asking, "recording", args->operands[i]);
    int rc = question_args->from_files ? open_files(asking, question_args->snapshot, args->operands,
                                                    (size_t)args->operand_count, err)
                                       : open_store(asking, &question_args->snapshot, err);
    question_args->baseline = question_args->snapshot;
    if (rc == 0 && question_args->snapshot->catalog.bundled.to_ns)
        question_args->from_files = false; /* its ids last */
    return rc;
}

static void describe_source(struct buffer *source, const struct arguments *args)
{
    const char *store = arguments_get(args, "store"), *rules = arguments_get(args, "rules");
    bool from_files = !names_only_recordings(args);
    for (int i = 0; from_files && i < args->operand_count; i++)
        shell_append(source, args->operands[i]);
    if (store && !from_files && !strchr(store, '@')) { /* never a URL's password */
        shell_append(source, "--store");
        shell_append(source, store);
    }
    if (rules) {
        shell_append(source, "--rules");
        shell_append(source, rules);
    }
}

static int check_output(const struct arguments *args, struct error *err)
{
    const char *path = arguments_get(args, "output");
    struct stat output, input;
    for (int i = 0; path && i < args->operand_count && stat(path, &output) == 0; i++) {
        if (stat(args->operands[i], &input) == 0 && S_ISREG(input.st_mode) &&
            input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            return error_set(err, -EINVAL, "--output would overwrite the trace %s",
                             args->operands[i]);
    }
    return 0;
}

static int prepare(struct asking *asking, struct error *err)
{
    const struct arguments *args = asking->args;
    asking->flags =
        calloc((size_t)args->flag_count + (size_t)args->operand_count + 1, sizeof(*asking->flags));
    if (!asking->flags)
        return error_set(err, -ENOMEM, "no memory for the arguments");
    for (int i = 0; i < args->flag_count; i++)
        asking->flags[asking->flag_count++] = args->flags[i];
    describe_source(&asking->source, args);
    asking->question_args = (struct question_args){.flags = asking->flags,
                                                   .flag_count = asking->flag_count,
                                                   .source = buffer_text(&asking->source),
                                                   .may_name_files = true,
                                                   .from_files = !names_only_recordings(args)};

    int rc = question_check(asking->question, &asking->question_args, err);
    if (rc == 0)
        rc = check_output(args, err);
    if (rc == 0)
        rc = rules_load(arguments_get(args, "rules"), &asking->rules, err);
    if (rc == 0)
        rc = open_snapshots(asking, err);
    asking->question_args.flag_count = asking->flag_count;
    return rc;
}

static bool write_body(const struct answer *answer, FILE *file)
{
    return fwrite(buffer_text(&answer->body), 1, answer->body.size, file) == answer->body.size &&
           fflush(file) == 0;
}

static int deliver(const struct answer *answer, const char *path, struct error *err)
{
    if (!path || strcmp(path, "-") == 0) {
        if (answer->is_binary && isatty(STDOUT_FILENO))
            return error_set(err, -EINVAL, "this format is not for a terminal; give --output FILE");
        if (write_body(answer, stdout))
            return 0;
        clearerr(stdout); /* told here, while errno still holds the cause */
        return error_set(err, -EIO, "cannot write the answer: %s", strerror(errno));
    }
    FILE *file = fopen(path, "wbe");
    bool written = file && write_body(answer, file);
    if (!file || fclose(file) != 0 || !written)
        return error_set(err, -EIO, "cannot write %s: %s", path, strerror(errno));
    return 0;
}

static int ask(const struct arguments *args, struct error *err)
{
    struct asking asking = {.question = question_find(args->command->name), .args = args};
    struct style style = style_of_output(STDOUT_FILENO);
    struct answer answer = {0};
    int rc = prepare(&asking, err);
    if (rc == 0)
        rc = question_ask(asking.question, &asking.question_args,
                          arguments_get(args, "json") ? NULL : &style, &answer, err);
    snapshot_close(&asking.stored); /* a pager can take hours to read the answer */
    for (size_t i = 0; i < COUNT_OF(asking.scratch); i++)
        snapshot_close(&asking.scratch[i]);
    if (rc == 0)
        rc = deliver(&answer, arguments_get(args, "output"), err);

    buffer_free(&answer.body);
    buffer_free(&asking.source);
    free(asking.flags);
    rules_free(asking.rules);
    /* A liveness probe must not take a store that cannot be read for a hung engine. */
    if (rc < 0 && rc != -EINVAL && arguments_get(args, "fail-on")) {
        log_line("%s", err->text);
        return EXIT_NOT_JUDGED;
    }
    return rc == 0 && answer.failed_check ? EXIT_FAILURE : rc;
}

struct command command_for_question(const struct question *question)
{
    static const char *const operands[] = {[ABOUT_STORE] = "[BUNDLE]",
                                           [ABOUT_WINDOW] = "[TRACE... | BUNDLE | ID...]",
                                           [ABOUT_TWO_WINDOWS] =
                                               "[BEFORE AFTER | TRACE | BUNDLE | ID]"};
    struct command command = {.name = question->name,
                              .operands = operands[question->subject],
                              .summary = question->summary,
                              .details = question->details,
                              .run = ask};
    size_t count = question_flag_lists(question, command.flags);
    if (question->subject != ABOUT_STORE)
        command.flags[count++] = rules_flags;
    command.flags[count++] = store_flags;
    command.flags[count] = question->writes_file ? output_flags : json_flags;
    return command;
}
