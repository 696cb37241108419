#include "daemon/config/config.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        _cleanup_close_ int fd = file_of(data, size);
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
        g_autoptr(Config) config = NULL;
        Error error = {};

        if (config_load(path, NULL, 0, &config, &error) < 0) {
                g_assert(error.message[0]);
                return 0;
        }
        STRV_FOREACH (address, config->listen)
                g_assert(config_split_address(*address, NULL, NULL) >= 0);
        return 0;
}
