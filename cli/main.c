/* perfctl: asks perfd over its Unix socket. */
#include <locale.h>
#include <stdlib.h>

#include "cli/options.h"
#include "cli/table.h"

enum {
        EXIT_USAGE = 2,
        EXIT_NOT_RUNNING = 3,
        EXIT_NOT_ALLOWED = 4,
};

static const Command *const commands[] = {
        &command_top,      &command_samples, &command_profile,  &command_diff,
        &command_counters, &command_probe,   &command_recorder, &command_labels,
        &command_events,   &command_status,  &command_token,    NULL,
};

static void print_help(const Command *command) {
        if (command) {
                printf("Usage: perfctl %s [OPTION...]%s\n\n%s\n", command->name, command->arguments ?: "",
                       command->summary);
                options_print_help(command);
                if (command->example)
                        printf("\nExample:\n  %s\n", command->example);
                return;
        }

        puts("Usage: perfctl [--socket PATH] COMMAND [OPTION...]\n\n"
             "Ask perfd what this host and its containers spend their CPU on.\n\nCommands:");
        STRV_FOREACH (each, commands)
                printf("  %-10s %.*s\n", (*each)->name, (int) strcspn((*each)->summary, "\n"),
                       (*each)->summary);
        options_print_help(NULL);
        puts("\nFor a command's own options: perfctl COMMAND --help");
}

static int run(char **words, Error *error) {
        g_autoptr(Query) query = query_new(), settings = query_new();
        g_autoptr(GPtrArray) arguments = g_ptr_array_new();
        Invocation invocation = { .query = query, .settings = settings, .arguments = arguments };

        int r = options_parse(words, commands, &invocation, error);
        if (r < 0)
                return r;

        if (query_get(settings, "version")) {
                puts("perfctl " PERFD_VERSION);
                return 0;
        }
        if (query_get(settings, "help")) {
                print_help(invocation.command);
                return 0;
        }
        if (!invocation.command)
                return error_set(
                        error, EINVAL,
                        "name a command, such as top, samples, profile or status. See: perfctl --help");

        g_autoptr(Client) client = client_new(query_get(settings, "socket") ?: "/run/perfd/perfd.sock");
        invocation.client = client;
        return invocation.command->run(&invocation, error);
}

int main(int argc, char **argv) {
        Error error = {};

        setlocale(LC_CTYPE, "");

        int r = run(argv + MIN(argc, 1), &error);
        if ((fflush(stdout) != 0 || ferror(stdout)) && r >= 0)
                r = error_set(&error, EIO, "cannot write the output: %s", g_strerror(errno));
        if (r >= 0)
                return EXIT_SUCCESS;

        print_line(stderr, "perfctl: %s", error.message);
        switch (r) {
        case -EINVAL:
                return EXIT_USAGE;
        case -ECONNREFUSED:
                return EXIT_NOT_RUNNING;
        case -EACCES:
                return EXIT_NOT_ALLOWED;
        default:
                return EXIT_FAILURE;
        }
}
