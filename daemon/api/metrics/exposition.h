/* Prometheus's text format. Names are given without their perfd_. */
#pragma once

#include "common/macro.h"

/* Comes once, before the family's values. It is a counter if its name ends in _total. */
void exposition_add_family(GString *text, const char *name, const char *help);
/* labels is from exposition_add_label(), or NULL. */
void exposition_add_value(GString *text, const char *name, const char *labels, double value);

/* Adds name="value" to a list of labels, unless value is NULL. */
void exposition_add_label(GString *labels, const char *name, const char *value);
