#include <curl/curl.h>

#include "cli/client.h"

/* Well past the time that perfd allows a query. */
#define TIMEOUT_SECONDS 90L

typedef struct curl_slist HeaderList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HeaderList, curl_slist_free_all)

struct Client {
        CURL *curl;
        char *socket_path;
};

Client *client_new(const char *socket_path) {
        Client *client = g_new(Client, 1);

        *client = (Client){ curl_easy_init(), g_strdup(socket_path) };
        return client;
}

void client_free(Client *client) {
        curl_easy_cleanup(client->curl);
        g_free(client->socket_path);
        g_free(client);
}

static size_t on_data(char *data, size_t size, size_t n, void *body) {
        g_string_append_len(body, data, (gssize) (size * n));
        return size * n;
}

static int explain_transfer(const Client *client, CURLcode code, Error *error) {
        long cause = 0;

        if (code != CURLE_COULDNT_CONNECT)
                return error_set(error, EIO, "no answer from perfd at %s: %s. See: journalctl -u perfd",
                                 client->socket_path, curl_easy_strerror(code));

        curl_easy_getinfo(client->curl, CURLINFO_OS_ERRNO, &cause);
        if (cause == EACCES)
                return error_set(error, EACCES, "cannot connect to %s: %m. Try again with sudo.",
                                 client->socket_path);
        return error_set(error, ECONNREFUSED,
                         "cannot connect to %s: %s. Start perfd (sudo systemctl start perfd), or name its "
                         "socket with --socket.",
                         client->socket_path, g_strerror(cause > 0 ? (int) cause : ECONNREFUSED));
}

static int explain_status(long status, const char *body, Error *error) {
        g_autoptr(json_object) reply = json_tokener_parse(body);
        const char *message = json_string(reply, "error");
        int errnum = EIO;

        if (status == 400 || status == 414)
                errnum = EINVAL;
        else if (status == 401 || status == 403)
                errnum = EACCES;

        if (!message)
                return error_set(error, errnum, "the answer was HTTP status %ld. Is that perfd's socket?",
                                 status);
        return error_set(error, errnum, "%s", message);
}

int client_call(Client *client, Call call, GString **ret, Error *error) {
        g_autofree char *parameters = call.query ? query_encode(call.query) : NULL;
        g_autofree char *url = g_strconcat("http://localhost", call.path, parameters, NULL);
        g_autoptr(HeaderList) headers = curl_slist_append(NULL, "Content-Type: application/json");
        g_autoptr(GString) body = g_string_new(NULL);
        CURL *curl = client->curl;
        long status = 0;

        curl_easy_reset(curl);
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, client->socket_path);
        curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* whatever the environment says */
        curl_easy_setopt(curl, CURLOPT_URL, url);
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call.method);
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "perfctl/" PERFD_VERSION);
        curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
        if (call.body) {
                curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
                curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json_object_to_json_string(call.body));
        }

        CURLcode code = curl_easy_perform(curl);
        if (code != CURLE_OK)
                return explain_transfer(client, code, error);

        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        if (status / 100 != 2 && call.refusal)
                *call.refusal = json_tokener_parse(body->str);
        if (status / 100 != 2)
                return explain_status(status, body->str, error);

        *ret = g_steal_pointer(&body);
        return 0;
}

int client_call_json(Client *client, Call call, json_object **ret, Error *error) {
        g_autoptr(GString) body = NULL;

        int r = client_call(client, call, &body, error);
        if (r < 0)
                return r;

        json_object *reply = json_tokener_parse(body->len > 0 ? body->str : "{}");
        if (!reply)
                return error_set(error, EIO, "the answer from %s is not JSON. Is that perfd's socket?",
                                 client->socket_path);

        *ret = reply;
        return 0;
}
