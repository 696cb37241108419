/* Numbers for replies that have millions of them, where printf would cost more than the query. */
#pragma once

#include <math.h>
#include <string.h>

#include "common/macro.h"

static inline void string_append(GString *string, const char *text, size_t size) {
        if (string->len + size >= string->allocated_len) {
                g_string_append_len(string, text, size);
                return;
        }
        memcpy(string->str + string->len, text, size);
        string->len += size;
        string->str[string->len] = '\0';
}

static inline void string_append_unsigned(GString *string, const char *prefix, uint64_t number) {
        char digits[20], *first = digits + sizeof(digits);

        do
                *--first = '0' + number % 10;
        while (number /= 10);

        string_append(string, prefix, strlen(prefix));
        string_append(string, first, digits + sizeof(digits) - first);
}

/* To six places, without zeros at the end. */
static inline void string_append_decimal(GString *string, double number) {
        const uint64_t one = 1000000;
        double size = fmin(fabs(number), 0x1p63);
        uint64_t whole = size, millionths = llround((size - whole) * one);

        whole += millionths / one;
        millionths %= one;
        string_append_unsigned(string, number < 0 && (whole > 0 || millionths > 0) ? "-" : "", whole);
        if (millionths == 0)
                return;

        /* A leading 1 keeps the fraction's zeros, and then becomes the point. */
        uint64_t fraction = one + millionths;
        size_t point = string->len;
        while (fraction % 10 == 0)
                fraction /= 10;
        string_append_unsigned(string, "", fraction);
        string->str[point] = '.';
}
