#include <dlfcn.h>
#include <string.h>

#include "common/helper.h"
#include "daemon/push/destination.h"
#include "daemon/push/transport.h"

static int text_compare(const void *a, const void *b) {
        return strcmp(*(char *const *) a, *(char *const *) b);
}

static void names_add(GPtrArray *names, const char *text) {
        g_autofree char *name = g_strndup(text, strcspn(text, "="));

        if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
                g_ptr_array_add(names, g_steal_pointer(&name));
}

Destination *destination_new(const Config *config) {
        if (!config->push_url)
                return NULL;

        GPtrArray *names = g_ptr_array_new_null_terminated(0, NULL, true);
        names_add(names, "service_name");
        STRV_FOREACH (name, config->push_labels + 0)
                names_add(names, *name);
        STRV_FOREACH (pair, config->labels + 0)
                names_add(names, *pair);
        g_ptr_array_sort(names, text_compare);

        Destination *destination = g_new(Destination, 1);
        *destination = (Destination){
                .url = g_build_path("/", config->push_url, "push.v1.PusherService/Push", NULL),
                .user = g_strdup(config->push_user),
                .password_file = g_strdup(config->push_password_file),
                .tenant = g_strdup(config->push_tenant),
                .ca_file = g_strdup(config->push_ca_file),
                .labels = (char **) g_ptr_array_free(names, false),
                .interval = config->push_interval / NSEC_PER_SEC * NSEC_PER_SEC,
        };
        return destination;
}

void destination_free(Destination *destination) {
        g_free(destination->url);
        g_free(destination->user);
        g_free(destination->password_file);
        g_free(destination->tenant);
        g_free(destination->ca_file);
        g_strfreev(destination->labels);
        g_free(destination);
}

static typeof(&transport_post) transport_load(void) {
        g_autofree char *path = helper_path(TRANSPORT_MODULE);
        void *module = dlopen(path, RTLD_NOW);

        return module ? dlsym(module, TRANSPORT_SYMBOL) : NULL;
}

int destination_send(const Destination *destination,
                     GBytes *body,
                     const atomic_bool *cancelled,
                     Error *error) {
        static typeof(&transport_post) send;
        g_autofree char *password = NULL;
        g_autoptr(GError) failure = NULL;

        send = send ?: transport_load();
        if (!send)
                return error_set(error, ENOENT, "cannot load libcurl: %s", dlerror());

        /* Read each time, so that a new password needs no reload. */
        if (destination->password_file &&
            !g_file_get_contents(destination->password_file, &password, NULL, &failure))
                return error_set(error, EIO, "cannot read password_file: %s", failure->message);
        if (password)
                password[strcspn(password, "\r\n")] = '\0';

        Post post = { destination->url,
                      destination->user,
                      password,
                      destination->tenant,
                      destination->ca_file,
                      g_bytes_get_data(body, NULL),
                      g_bytes_get_size(body),
                      cancelled };
        long status = send(&post);
        if (status == 0)
                return error_set(error, EIO, "cannot reach the server: %s", post.answer);
        if (status / 100 == 2)
                return 0;

        /* Others, such as 401 and 404, are about the settings and not the profile, and can be put right. */
        return error_set(error, status == 400 || status == 413 || status == 422 ? EBADMSG : EIO,
                         "the server answered %ld: %s", status, g_strstrip(post.answer));
}
