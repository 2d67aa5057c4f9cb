#include "engines/facts.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "engines/model/files.h"
#include "engines/model/locate.h"
#include "engines/words.h"

/* Switches, number formats and roles, which the engines spell alike. */
static const char common_words[] =
    "true false on off auto all none half float float16 bfloat16 float32 f16 bf16 f32 fp8 fp8_e4m3 "
    "fp8_e5m2 fp4 fp4_e2m1 mxfp4 nvfp4 awq awq_marlin gptq gptq_marlin bitsandbytes gguf "
    "compressed-tensors modelopt modelopt_fp4 w8a8_int8 w8a8_fp8 dummy safetensors pt prefill "
    "decode";

enum { NUMBER_MAX_DIGITS = 15 };

static bool is_number(const char *value)
{
    value += *value == '-';
    size_t size = strspn(value, "0123456789.");
    return size > 0 && size <= NUMBER_MAX_DIGITS &&
           (value[size] == '\0' || (strchr("kKmMgG", value[size]) && value[size + 1] == '\0'));
}

static void list_flags(const struct engine *engine, struct buffer *out)
{
    const struct engine_options *options = &engine->kind->options;
    size_t size;
    for (const char *next = options->kept; (size = list_next(&next)); next += size) {
        char flag[64], value[OPTION_SIZE];
        snprintf(flag, sizeof(flag), "%.*s", (int)size, next);
        if (!engine_option(engine, flag, value))
            continue;
        buffer_printf(out, "%s%s", out->size ? " " : "", flag);
        bool is_known = is_number(value) || list_has(common_words, value) ||
                        list_has(options->kept_words, value);
        if (*value)
            buffer_printf(out, "=%s", is_known ? value : "?");
    }
}

static bool find_model(const struct engine *engine, char model[OPTION_SIZE])
{
    const char *first = engine->words[engine->arguments];
    if (first && first[0] != '-') {
        text_copy(model, OPTION_SIZE, first);
        return true;
    }
    return engine_option(engine, engine->kind->options.model, model) && *model;
}

/* A hub's "owner/name" stays whole. Of a path or a URL, only the last part names the model. */
static const char *without_place(char *model)
{
    size_t size = strcspn(model, "?#\r\n");
    while (size > 0 && model[size - 1] == '/')
        size--;
    model[size] = '\0';
    bool is_hub_name = identifier_size(model) > 0 && strchr(model, '/') == strrchr(model, '/');
    const char *name = is_hub_name ? model : basename(model);
    const char *after_user = strrchr(name, '@');
    return after_user && strstr(model, "://") ? after_user + 1 : name;
}

void engine_describe(const struct engine *engine, struct labels *labels, struct labels *facts)
{
    labels_set(facts, "engine", engine->kind->name);
    if (engine->visibility == VISIBLE_KIND)
        return;
    struct buffer flags = {0};
    list_flags(engine, &flags);
    if (flags.size)
        labels_set(facts, "engine_flags", flags.data);
    buffer_free(&flags);

    char model[OPTION_SIZE];
    bool has_alias = engine_option(engine, engine->kind->options.served_name, model) && *model;
    const char *name = has_alias || find_model(engine, model) ? without_place(model) : "";
    if (*name)
        labels_set(labels, "model", name);
}

bool engine_describe_model(const struct engine *engine, const char *folder, struct labels *facts)
{
    char name[OPTION_SIZE], revision[OPTION_SIZE], path[PATH_MAX];
    struct model_shape shape;
    engine_option(engine, "--revision", revision);
    /* Overrides would make the file's numbers wrong. */
    if (engine_mentions(engine, "hf-overrides") || engine_mentions(engine, "json-model-override") ||
        !find_model(engine, name) || !model_locate(engine, folder, name, revision, path) ||
        model_read(path, &shape, NULL) < 0)
        return false;
    struct buffer text = {0};
    model_shape_write(&shape, &text);
    bool found = !text.failed && labels_set(facts, MODEL_SHAPE_FACT, text.data) == 0;
    buffer_free(&text);
    return found;
}
