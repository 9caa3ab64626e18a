/*
 * bench_scan LANGUAGE ROUNDS FILE...: scans the files from memory, and prints the processor seconds
 * of loading the rules, of the first round (which compiles regexes) and of the quickest round.
 */
#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "engine/base/file.h"
#include "engine/scan/scan.h"

struct files {
    struct buffer *items;
    size_t count;
};

static double processor_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double time_round(struct rules *rules, enum language language, const struct files *files)
{
    double start = processor_seconds();
    list_each (file, files) {
        OWNED_FLAGS struct flags flags = {0};
        scan(rules, &(struct scan_input){buffer_text(file), file->size, language, "/project"},
             &flags);
    }
    return processor_seconds() - start;
}

static bool measure(char **words, struct files *files, struct error *error)
{
    int64_t rounds = 0;
    if (!number_parse(words[1], &rounds, error))
        return false;
    for (char **path = words + 2; *path; path++)
        if (!file_read(AT_FDCWD, *path, SIZE_MAX, list_add(files), error))
            return false;
    double start = processor_seconds();
    struct rules *rules = rules_load(&(struct rule_settings){0}, error);
    double load = processor_seconds() - start;
    if (!rules)
        return false;
    double first = time_round(rules, language_from_name(words[0]), files);
    double quickest = first;
    for (int64_t round = 1; round < rounds; round++) {
        double seconds = time_round(rules, language_from_name(words[0]), files);
        quickest = seconds < quickest ? seconds : quickest;
    }
    printf("%.9f %.9f %.9f\n", load, first, quickest);
    rules_free(rules);
    return true;
}

int main(int argc, char **argv)
{
    struct files files = {0};
    struct error error = {.text = "usage: bench_scan LANGUAGE ROUNDS FILE..."};
    bool measured = argc > 3 && measure(argv + 1, &files, &error);
    if (!measured)
        fprintf(stderr, "%s\n", error.text);
    list_each (file, &files)
        buffer_free(file);
    free(files.items);
    return !measured;
}
