#include "engine/model/flag.h"

const char *const category_names[] = {
    "network",   "subprocess",   "path-escape", "destructive", "secrets",
    "privilege", "dynamic-code", "hidden-text", NULL,
};

const char *const severity_names[] = {"", "low", "medium", "high", NULL};

const struct schema flag_schema = SCHEMA(flag,
    FIELD(flag, rule, FIELD_STRING, .required = true),
    FIELD(flag, category, FIELD_CHOICE, .choices = category_names),
    FIELD(flag, severity, FIELD_CHOICE, .choices = severity_names),
    FIELD(flag, line, FIELD_NUMBER, .always = true),
    FIELD(flag, column, FIELD_NUMBER, .always = true),
    FIELD(flag, offset, FIELD_NUMBER, .always = true),
    FIELD(flag, length, FIELD_NUMBER, .always = true),
    FIELD(flag, message, FIELD_STRING, .required = true));

void flags_free(struct flags *flags)
{
    schema_free_list(&flag_schema, flags);
}

enum severity flags_highest(const struct flags *flags)
{
    enum severity highest = SEVERITY_NONE;
    list_each (flag, flags)
        highest = flag->severity > highest ? flag->severity : highest;
    return highest;
}

bool flags_have(const struct flags *flags, enum category category)
{
    list_each (flag, flags) {
        if (flag->category == category)
            return true;
    }
    return false;
}
