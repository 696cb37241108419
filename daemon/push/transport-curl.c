#include <curl/curl.h>
#include <glib.h>
#include <string.h>

#include "daemon/push/transport.h"

#define CONNECT_TIMEOUT_SECONDS 10L
#define TIMEOUT_SECONDS 60L

static size_t on_answer(const char *data, size_t one, size_t size, void *userdata) {
        Post *post = userdata;
        size_t used = strlen(post->answer);

        snprintf(post->answer + used, sizeof(post->answer) - used, "%.*s", (int) size, data);
        return size;
}

static int
on_progress(void *userdata, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent) {
        return *((const Post *) userdata)->cancelled;
}

static void set_credentials(CURL *curl, const Post *post) {
        if (post->user) {
                curl_easy_setopt(curl, CURLOPT_USERNAME, post->user);
                curl_easy_setopt(curl, CURLOPT_PASSWORD, post->password);
        } else if (post->password) {
                curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
                curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, post->password);
        }
        if (post->ca_file) {
                curl_easy_setopt(curl, CURLOPT_CAINFO, post->ca_file);
                curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
        }
}

long transport_post(Post *post) {
        static CURL *curl;
        char failure[CURL_ERROR_SIZE] = "";
        long status = 0;

        curl = curl ?: curl_easy_init();
        if (!curl) {
                g_strlcpy(post->answer, "libcurl does not start", sizeof(post->answer));
                return 0;
        }

        g_autofree char *tenant = g_strconcat("X-Scope-OrgID: ", post->tenant, NULL);
        struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/proto");
        headers = curl_slist_append(headers, "Connect-Protocol-Version: 1");
        if (post->tenant)
                headers = curl_slist_append(headers, tenant);

        curl_easy_setopt(curl, CURLOPT_URL, post->url);
        curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "perfd/" PERFD_VERSION);
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, post->body);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) post->size);
        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
        curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, failure);
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, post);
        curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
        curl_easy_setopt(curl, CURLOPT_XFERINFODATA, post);
        curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
        set_credentials(curl, post);

        CURLcode code = curl_easy_perform(curl);
        if (code == CURLE_OK)
                curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        else
                g_strlcpy(post->answer, *failure ? failure : curl_easy_strerror(code), sizeof(post->answer));

        curl_easy_reset(curl);
        curl_slist_free_all(headers);
        return status;
}
