#include "common/text.h"
#include "daemon/api/encode/fields.h"
#include "daemon/api/encode/flame.h"
#include "daemon/api/encode/number.h"

struct Folder {
        Profile *profile;
        size_t next;

        char **group_texts, **frame_texts;
        GString *path; /* down to the last node */
        GArray *ends;  /* of size_t: where each level of it ends */
};

static bool is_plain(const char *text) {
        while (g_ascii_isprint(*text))
                text++;
        return !*text;
}

/* The format has no escapes, and a name must not be able to forge a frame or a line. */
static char *name_to_folded(const char *name) {
        return g_strdelimit(is_plain(name) ? g_strdup(name) : text_printable(name), ";", ':');
}

static void group_append_name(
        GString *text, const Profile *profile, const Selection *selection, size_t group, const char *label) {
        g_autofree char *name = profile_group_name(profile, selection, group, label),
                        *folded = name_to_folded(name);

        g_string_append_printf(text, "%s%s", text->len > 0 ? ";" : "", folded);
}

static char *group_to_folded(const Profile *profile, const Selection *selection, size_t group) {
        GString *text = g_string_new(NULL);

        STRV_FOREACH (label, selection->by + 0)
                if (strcmp(*label, "comm") != 0)
                        group_append_name(text, profile, selection, group, *label);
        group_append_name(text, profile, selection, group, "comm");
        return g_string_free(text, false);
}

static char *frame_to_folded(const Frame *frame) {
        g_autofree char *name = name_to_folded(frame->name);
        char line[16] = "";

        if (frame->line > 0)
                snprintf(line, sizeof(line), ":%u", frame->line);
        return g_strconcat(";", name, line, frame->kind == FRAME_KERNEL ? "_[k]" : "", NULL);
}

Folder *folder_new(Profile *profile, const Selection *selection) {
        Folder *folder = g_new(Folder, 1);

        *folder = (Folder){
                .profile = profile,
                .group_texts = g_new0(char *, profile->n_groups + 1),
                .frame_texts = g_new0(char *, profile->n_frames + 1),
                .path = g_string_new(NULL),
                .ends = g_array_new(false, false, sizeof(size_t)),
        };
        for (size_t i = 0; i < profile->n_groups; i++)
                folder->group_texts[i] = group_to_folded(profile, selection, i);
        for (size_t i = 0; i < profile->n_frames; i++)
                folder->frame_texts[i] = frame_to_folded(&profile->frames[i]);
        return folder;
}

void folder_free(Folder *folder) {
        profile_free(folder->profile);
        g_strfreev(folder->group_texts);
        g_strfreev(folder->frame_texts);
        g_string_free(folder->path, true);
        g_array_unref(folder->ends);
        g_free(folder);
}

bool folder_write(Folder *folder, GString *text) {
        const Profile *profile = folder->profile;

        while (folder->next < profile->n_nodes) {
                const ProfileNode *node = &profile->nodes[folder->next++];
                const char *name = node->level == 0 ? folder->group_texts[node->group] :
                                                      folder->frame_texts[node->frame];

                if (node->level >= folder->ends->len)
                        g_array_set_size(folder->ends, node->level + 1);
                size_t *ends = (size_t *) folder->ends->data;

                folder->path->len = node->level == 0 ? 0 : ends[node->level - 1];
                string_append(folder->path, name, strlen(name));
                ends[node->level] = folder->path->len;

                if (node->self_samples > 0) {
                        string_append(text, folder->path->str, folder->path->len);
                        string_append_unsigned(
                                text, " ",
                                extent_weigh(&profile->extent, node->self_samples, node->self_value));
                        string_append(text, "\n", 1);
                        return true;
                }
        }
        return false;
}
