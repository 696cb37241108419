#include <string.h>

#include "daemon/runtimes/python/records.h"

#define REPLACEMENT_CHARACTER 0xfffd

static const PythonRecord *record_at(const Capture *capture, size_t place) {
        if (place % sizeof(PythonRecord) != 0 || place + sizeof(PythonRecord) > capture->size)
                return NULL;
        return (const PythonRecord *) (capture->bytes + place);
}

static const PythonRecord *text_at(const Capture *capture, size_t place) {
        const PythonRecord *record = record_at(capture, place);

        return record && record->type == PYTHON_RECORD_TEXT &&
                               place + sizeof(*record) + record->text.size <= capture->size ?
                       record :
                       NULL;
}

const PythonRecord *python_record_next(const Capture *capture, size_t *place) {
        for (const PythonRecord *record; (record = record_at(capture, *place));) {
                *place += sizeof(*record);
                if (record->type != PYTHON_RECORD_TEXT)
                        return record;
                *place += (record->text.size + sizeof(*record) - 1) / sizeof(*record) * sizeof(*record);
        }
        return NULL;
}

static uint64_t text_key(const Capture *capture, size_t place, uint64_t key_so_far) {
        const PythonRecord *record = text_at(capture, place);

        return record ? key_of_bytes(record + 1, record->text.size, key_so_far + record->text.width) :
                        key_of_bytes("", 0, key_so_far);
}

uint64_t python_frame_key(const Capture *capture, const PythonRecord *frame) {
        return text_key(capture, frame->frame.name,
                        text_key(capture, frame->frame.file, (uint64_t) frame->frame.line << 8));
}

char *python_text(const Capture *capture, size_t place) {
        const PythonRecord *record = text_at(capture, place);
        size_t width = record ? record->text.width : 0;

        if ((width != 1 && width != 2 && width != 4) || record->text.size < width)
                return NULL;

        GString *text = g_string_sized_new(record->text.size);
        for (size_t i = 0; i + width <= record->text.size; i += width) {
                gunichar character = 0;

                /* The bytes of a file name that are not UTF-8 have become lone surrogates. */
                memcpy(&character, (const uint8_t *) (record + 1) + i, width);
                g_string_append_unichar(text, character != 0 && g_unichar_validate(character) ?
                                                      character :
                                                      REPLACEMENT_CHARACTER);
        }
        return g_string_free(text, false);
}
