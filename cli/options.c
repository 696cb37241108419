#include <string.h>

#include "cli/options.h"

typedef struct Option {
        const char *name;
        const char *value; /* NULL for a flag */
        const char *help;
        OptionSet set; /* 0 if every command takes it */
        bool is_parameter;
        char letter;
} Option;

static const Option options[] = {
        { "from", "TIME", "Start: -90s, now-1h, RFC 3339 or Unix time (default -60s)", OPTIONS_RANGE, true },
        { "until", "TIME", "End (default now)", OPTIONS_RANGE, true },
        { "seconds", "N", "Wait for the next N seconds, and show those", OPTIONS_WAIT },
        { "base-from", "TIME", "Start of the range to compare with", OPTIONS_DIFF, true },
        { "base-until", "TIME", "Its end", OPTIONS_DIFF, true },
        { "base-match", "SELECTOR", "The samples to compare with, in place of all labels", OPTIONS_DIFF,
          true },
        { "stacks", NULL, "Rank whole stacks, not functions", OPTIONS_DIFF },
        { "event", "NAME", "Another event or a probe", OPTIONS_SELECT, true, 'e' },
        { "match", "SELECTOR", "A Prometheus selector: '{comm=~\"php.*\"}'", OPTIONS_SELECT, true },
        { "focus", "REGEX", "Only stacks with such a function", OPTIONS_STACKS, true },
        { "lines", NULL, "Keep a function's lines apart", OPTIONS_STACKS, true },
        { "plumbing", NULL, "Show interpreters' own frames", OPTIONS_STACKS, true },
        { "by", "LABELS", "Group by these, with commas", OPTIONS_GROUP, true },
        { "limit", "N", "Most groups or rows", OPTIONS_LIMIT, true, 'n' },
        { "top", "N", "Most functions", OPTIONS_TOP },
        { "min-percent", "P", "Leave smaller calls out of the tree (default 1)", OPTIONS_TREE },
        { "max-nodes", "N", "Fold the rarest calls into their callers; 0 keeps all", OPTIONS_TREE, true },
        { "output", "FILE", "Write to a file, in the format that its name ends in", OPTIONS_OUTPUT, false,
          'o' },
        { "format", "FORMAT", "One of the formats above", OPTIONS_OUTPUT },
        { "window", "TIME", "How far back to look (default 10s)", OPTIONS_LIVE },
        { "delay", "TIME", "Time between updates (default 2s)", OPTIONS_LIVE, false, 'd' },
        { "cgroup", "PATH", "Only its hits count, and a file is looked for in its container",
          OPTIONS_PROBE },
        { "for", "TIME", "How long the probes stay (default 10m)", OPTIONS_PROBE },
        { "record", NULL, "Keep them in the flight recorder, and not in history", OPTIONS_PROBE },
        { "from", "TIME", "Start: -90s, now-1h, RFC 3339 or Unix time (default all)", OPTIONS_RECORDER,
          true },
        { "until", "TIME", "End (default now)", OPTIONS_RECORDER, true },
        { "stacks", NULL, "Show each event's whole stack", OPTIONS_RECORDER },
        { "json", NULL, "Print perfd's reply as JSON", OPTIONS_JSON },
        { "socket", "PATH", "perfd's socket (default /run/perfd/perfd.sock)" },
        { "help", NULL, "Show help", .letter = 'h' },
        { "version", NULL, "Show the version" },
};

static bool command_takes(const Command *command, const Option *option) {
        return option->set == 0 || (command && (command->options & option->set));
}

/* word is "-o" or "--output". */
static const Option *option_find(const Command *command, const char *word) {
        const Option *found = NULL;

        FOREACH_ARRAY (option, options, G_N_ELEMENTS(options)) {
                bool matches =
                        word[1] == '-' ? g_str_equal(word + 2, option->name) : word[1] == option->letter;

                if (matches && (!found || command_takes(command, option)))
                        found = option;
        }
        return found;
}

static int option_store(const Option *option, const char *value, Invocation *invocation, Error *error) {
        g_autofree char *parameter = g_strdelimit(g_strdup(option->name), "-", '_');
        const char *name = option->is_parameter ? parameter : option->name;
        Query *query = option->is_parameter ? invocation->query : invocation->settings;

        if (option->is_parameter && option->value && query_get(query, name))
                return error_set(error, EINVAL,
                                 "--%s is given twice. For several values of a label, use --match "
                                 "'{LABEL=~\"a|b\"}'.",
                                 option->name);
        query_set(query, name, value);
        return 0;
}

/* Returns how many words it took. */
static int option_parse(char **words, Invocation *invocation, Error *error) {
        const Command *command = invocation->command;
        bool is_long = words[0][1] == '-';
        g_autofree char *word = g_strndup(words[0], is_long ? strcspn(words[0], "=") : 2);
        const char *rest = words[0] + strlen(word);
        const char *value = *rest ? rest + is_long : NULL;
        const Option label = { word + 2, "VALUE", .set = OPTIONS_SELECT, .is_parameter = true };
        const Option *option = option_find(command, word);
        bool has_value = value || (words[1] && !g_str_has_prefix(words[1], "--"));

        /* To a command that selects, --cgroup is the label. */
        if ((!option || option->set == OPTIONS_PROBE) && is_long && command_takes(command, &label)) {
                if (!has_value)
                        return error_set(error, EINVAL,
                                         "%s is not an option, or is a label without its value. See: "
                                         "perfctl %s --help",
                                         word, command->name);
                option = &label;
        }
        if (!command && (!option || (option->set & ~OPTIONS_JSON)))
                return error_set(error, EINVAL,
                                 "%s is not an option here: the command comes first. See: perfctl --help",
                                 word);
        if (command && (!option || !command_takes(command, option)))
                return error_set(error, EINVAL, "%s is not an option of %s. See: perfctl %s --help", word,
                                 command->name, command->name);

        if (!option->value && value)
                return error_set(error, EINVAL, "%s takes no value", word);
        if (option->value && !has_value)
                return error_set(error, EINVAL, "%s needs a value: %s %s", word, word, option->value);

        int r = option_store(option, option->value ? value ?: words[1] : "true", invocation, error);
        return r < 0 ? r : 1 + (option->value && !value);
}

static int argument_parse(char *word, const Command *const *commands, Invocation *invocation, Error *error) {
        const Command *command = invocation->command;

        if (command && invocation->arguments->len >= command->arguments_max)
                return error_set(error, EINVAL, "%s does not take \"%s\". See: perfctl %s --help",
                                 command->name, word, command->name);
        if (command) {
                g_ptr_array_add(invocation->arguments, word);
                return 1;
        }
        if (g_str_equal(word, "help")) {
                query_set(invocation->settings, "help", "true");
                return 1;
        }

        STRV_FOREACH (candidate, commands)
                if (g_str_equal((*candidate)->name, word)) {
                        invocation->command = *candidate;
                        return 1;
                }
        return error_set(error, EINVAL, "\"%s\" is not a command. See: perfctl --help", word);
}

int options_parse(char **words, const Command *const *commands, Invocation *invocation, Error *error) {
        while (*words) {
                bool is_option = words[0][0] == '-' && words[0][1];
                int taken = is_option ? option_parse(words, invocation, error) :
                                        argument_parse(*words, commands, invocation, error);

                if (taken < 0)
                        return taken;
                words += taken;
        }
        return 0;
}

void options_print_help(const Command *command) {
        puts("\nOptions:");
        FOREACH_ARRAY (option, options, G_N_ELEMENTS(options)) {
                if (!command_takes(command, option))
                        continue;

                g_autofree char *usage = g_strjoin(" ", option->name, option->value, NULL);
                if (option->letter)
                        printf("  -%c, --%-20s %s\n", option->letter, usage, option->help);
                else
                        printf("      --%-20s %s\n", usage, option->help);
        }
        if (command && (command->options & OPTIONS_SELECT))
                puts("\nEvery label is an option too: --container web, --pid 812, --unit nginx.service.\n"
                     "`perfctl labels` lists them.");
}
