#include <string.h>

#include "daemon/config/probe-spec.h"

#define NAME_LENGTH_MAX 63
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-"

/* The patterns keep out whatever the kernel would take for a path, an address or a command to ftrace. */
static const struct {
        const char *prefix, *pattern, *form;
} kinds[] = {
        [PROBE_UPROBE] = { "uprobe:", "(/.*?[^:]):([^:/].*)", "/PATH:SYMBOL" },
        [PROBE_URETPROBE] = { "uretprobe:", "(/.*?[^:]):([^:/].*)", "/PATH:SYMBOL" },
        [PROBE_KPROBE] = { "kprobe:", "()([A-Za-z_][\\w.]*)", "SYMBOL" },
        [PROBE_KRETPROBE] = { "kretprobe:", "()([A-Za-z_][\\w.]*)", "SYMBOL" },
        [PROBE_TRACEPOINT] = { "tracepoint:", "([\\w-]+):([\\w-]+)", "GROUP:NAME" },
        [PROBE_FUNCTION] = { "function:", "()([\\w.*?]*[A-Za-z][\\w.*?]*)",
                             "GLOB, with * and ? and at least one letter" },
};

bool event_name_is_valid(const char *name) {
        return strlen(name) < 256 && g_regex_match_simple("^[\\w.-]+(::?[\\w.=-]+)*$", name,
                                                          G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
}

bool cgroup_path_is_within(const char *path, const char *ancestor) {
        size_t length = g_str_equal(ancestor, "/") ? 0 : strlen(ancestor);

        return strncmp(path, ancestor, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

static int parse_text(ProbeSpec *spec, Error *error) {
        for (ProbeKind kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
                if (!g_str_has_prefix(spec->text, kinds[kind].prefix))
                        continue;

                g_autofree char *pattern =
                        g_strconcat("^", kinds[kind].prefix, kinds[kind].pattern, "$", NULL);
                g_autoptr(GRegex) regex =
                        g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
                g_autoptr(GMatchInfo) match = NULL;

                if (!g_regex_match(regex, spec->text, 0, &match))
                        return error_set(error, EINVAL, "\"%s\" must be written %s%s", spec->text,
                                         kinds[kind].prefix, kinds[kind].form);
                spec->kind = kind;
                spec->place = g_match_info_fetch(match, 1);
                spec->symbol = g_match_info_fetch(match, 2);
                return 0;
        }

        if (!event_name_is_valid(spec->text))
                return error_set(error, EINVAL,
                                 "\"%s\" is no probe; write uprobe:/PATH:SYMBOL, uretprobe:/PATH:SYMBOL, "
                                 "kprobe:SYMBOL, kretprobe:SYMBOL, tracepoint:GROUP:NAME, function:GLOB, "
                                 "off-cpu or an event such as page-faults",
                                 spec->text);
        spec->kind = g_str_equal(spec->text, OFF_CPU_EVENT) ? PROBE_OFF_CPU : PROBE_EVENT;
        spec->symbol = g_strdup(spec->text);
        return 0;
}

static int check_name(const ProbeSpec *spec, Error *error) {
        const char *name = spec->name;

        if (name[0] == '\0' || name[0] == '.' || strlen(name) > NAME_LENGTH_MAX ||
            name[strspn(name, NAME_CHARACTERS)])
                return error_set(error, EINVAL,
                                 "a probe's name must be up to %d letters, digits, _, - and ., not \"%s\"",
                                 NAME_LENGTH_MAX, name);
        if (g_str_equal(name, "cpu"))
                return error_set(error, EINVAL, "the name cpu belongs to the CPU profile");
        /* An event's name decides its unit. */
        if (g_str_equal(name, OFF_CPU_EVENT) != (spec->kind == PROBE_OFF_CPU))
                return error_set(error, EINVAL, "off-CPU time is always named off-cpu, and nothing else is");
        return 0;
}

int probe_spec_parse(const char *name, const char *text, const char *cgroup, ProbeSpec **ret, Error *error) {
        g_autoptr(ProbeSpec) spec = g_atomic_rc_box_new0(ProbeSpec);

        if (strlen(text) > PROBE_TEXT_MAX || (cgroup && strlen(cgroup) > PROBE_TEXT_MAX))
                return error_set(error, EINVAL, "a probe and its cgroup may each be up to %d bytes long",
                                 PROBE_TEXT_MAX);
        if (cgroup && cgroup[0] != '/')
                return error_set(error, EINVAL,
                                 "a cgroup must be a path such as /system.slice/db.service, not \"%s\"",
                                 cgroup);

        spec->text = g_strdup(text);
        spec->cgroup = cgroup ? g_canonicalize_filename(cgroup + strspn(cgroup, "/"), "/") : NULL;
        int r = parse_text(spec, error);
        if (r < 0)
                return r;
        if (spec->kind == PROBE_OFF_CPU && !cgroup)
                return error_set(error, EINVAL, "off-cpu needs a cgroup; / is the whole host");

        spec->name = name ? g_strdup(name) :
                            g_strcanon(g_strndup(spec->symbol, NAME_LENGTH_MAX), NAME_CHARACTERS, '_');
        r = check_name(spec, error);
        if (r < 0)
                return r;

        *ret = g_steal_pointer(&spec);
        return 0;
}

ProbeSpec *probe_spec_ref(ProbeSpec *spec) {
        return g_atomic_rc_box_acquire(spec);
}

static void probe_spec_clear(void *p) {
        ProbeSpec *spec = p;

        g_free(spec->name);
        g_free(spec->text);
        g_free(spec->cgroup);
        g_free(spec->place);
        g_free(spec->symbol);
}

void probe_spec_unref(ProbeSpec *spec) {
        g_atomic_rc_box_release_full(spec, probe_spec_clear);
}

bool probe_spec_equal(const ProbeSpec *a, const ProbeSpec *b) {
        return g_str_equal(a->name, b->name) && g_str_equal(a->text, b->text) &&
               g_strcmp0(a->cgroup, b->cgroup) == 0 && a->use == b->use && a->lifetime == b->lifetime;
}

int probe_spec_check_apart(const ProbeSpec *spec, const ProbeSpec *other, Error *error) {
        if (!g_str_equal(spec->name, other->name))
                return 0;

        /* One event may be both sampled and recorded, and off-CPU time may be on for many cgroups. */
        if ((spec->use == PROBE_RECORDED) != (other->use == PROBE_RECORDED) &&
            g_str_equal(spec->text, other->text))
                return 0;
        if (spec->kind != PROBE_OFF_CPU)
                return error_set(error, EEXIST, "there is a probe named %s already", spec->name);
        if (cgroup_path_is_within(spec->cgroup, other->cgroup) ||
            cgroup_path_is_within(other->cgroup, spec->cgroup))
                return error_set(error, EEXIST, "off-cpu is on for %s already, which overlaps %s",
                                 other->cgroup, spec->cgroup);
        return 0;
}

static int specs_add(GPtrArray *specs,
                     const char *name,
                     const char *text,
                     const char *cgroup,
                     ProbeUse use,
                     Error *error) {
        g_autoptr(ProbeSpec) spec = NULL;

        if (specs->len >= PROBES_MAX)
                return error_set(error, E2BIG,
                                 "there are more than the limit of %d probes and sampled events",
                                 PROBES_MAX);

        int r = probe_spec_parse(name, text, cgroup, &spec, error);
        if (r < 0)
                return r;
        spec->use = use;

        FOREACH_POINTER (const ProbeSpec, other, specs) {
                r = probe_spec_check_apart(spec, other, error);
                if (r < 0)
                        return r;
        }
        g_ptr_array_add(specs, g_steal_pointer(&spec));
        return 0;
}

/* The config reads the name my-probe as my_probe. Returns whether the name was in the set. */
static bool take_name(GHashTable *names, const char *name) {
        GHashTableIter iterator;
        const char *written;

        g_hash_table_iter_init(&iterator, names);
        while (g_hash_table_iter_next(&iterator, (void **) &written, NULL)) {
                g_autofree char *read = g_strdelimit(g_ascii_strdown(written, -1), "-", '_');

                if (g_str_equal(read, name)) {
                        g_hash_table_iter_remove(&iterator);
                        return true;
                }
        }
        return false;
}

int probe_specs_from_config(const Config *config, GPtrArray **ret, Error *error) {
        g_autoptr(GPtrArray) specs = g_ptr_array_new_with_free_func((GDestroyNotify) probe_spec_unref);
        g_autoptr(GHashTable) recorded = g_hash_table_new(g_str_hash, g_str_equal);
        int r = 0;

        STRV_FOREACH (name, (char **) config->recorded_events)
                g_hash_table_add(recorded, *name);

        STRV_FOREACH (pair, (char **) config->probes) {
                g_auto(GStrv) sides = g_strsplit(*pair, "=", 2);
                g_auto(GStrv) parts = g_regex_split_simple("\\s+cgroup\\s*=\\s*", sides[1], 0, 0);

                r = r     ?:
                            specs_add(specs, sides[0], parts[0], parts[1],
                                      take_name(recorded, sides[0]) ? PROBE_RECORDED : PROBE_STORED, error);
        }

        bool records_off_cpu = config->off_cpu_cgroups[0] && g_hash_table_remove(recorded, OFF_CPU_EVENT);
        STRV_FOREACH (cgroup, (char **) config->off_cpu_cgroups) {
                r = r ?: specs_add(specs, NULL, OFF_CPU_EVENT, *cgroup, PROBE_RESERVED, error);
                if (records_off_cpu)
                        r = r ?: specs_add(specs, NULL, OFF_CPU_EVENT, *cgroup, PROBE_RECORDED, error);
        }
        STRV_FOREACH (name, (char **) config->sampled_events)
                r = r ?: specs_add(specs, NULL, *name, NULL, PROBE_RESERVED, error);
        STRV_FOREACH (name, (char **) config->recorded_events)
                if (g_hash_table_contains(recorded, *name))
                        r = r ?: specs_add(specs, NULL, *name, NULL, PROBE_RECORDED, error);
        if (r < 0)
                return r;

        *ret = g_steal_pointer(&specs);
        return 0;
}
