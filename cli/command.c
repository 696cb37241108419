#include "cli/command.h"
#include "cli/describe.h"
#include "cli/window.h"

void command_print_json(json_object *reply) {
        int flags = JSON_C_TO_STRING_NOSLASHESCAPE;

        if (isatty(STDOUT_FILENO))
                flags |= JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;
        json_write_printable(json_object_to_json_string_ext(reply, flags), stdout);
}

void command_print_heading(json_object *extent) {
        g_autofree char *heading = extent_describe(extent);

        print_line(stdout, "%s", heading);
        putchar('\n');
}

int command_show(const Invocation *invocation,
                 const char *path,
                 void (*print)(const Invocation *invocation, json_object *reply),
                 Error *error) {
        g_autoptr(json_object) reply = NULL;

        int r = window_wait(invocation, path, error);
        if (r >= 0)
                r = client_get(invocation->client, path, invocation->query, &reply, error);
        if (r < 0)
                return r;

        if (query_get(invocation->settings, "json"))
                command_print_json(reply);
        else
                print(invocation, reply);
        return 0;
}
