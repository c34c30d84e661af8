/* A stochastic SEIR outbreak in a town of 50,000, in steps of a quarter of a day.
 *
 * Usage: outbreak SETTINGS RESULTS
 * SETTINGS holds "name = value" lines. RESULTS gets each week's reported cases and admissions.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PEOPLE = 50000, FIRST_CASES = 50, WEEKS = 14, STEPS_A_DAY = 4 };
static const double LATENT_DAYS = 2.0, ADMITTED = 0.03;
static uint64_t state;

/* A 64-bit linear congruential generator, so that every platform draws the same numbers. */
static double uniform(void) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (double)(state >> 11) / 9007199254740992.0;
}

static int binomial(int trials, double chance) {
    int successes = 0;
    while (trials-- > 0) successes += uniform() < chance;
    return successes;
}

/* How many of these people, each leaving at a daily rate, leave within one step. */
static int leaving(int people, double rate) {
    return binomial(people, 1 - exp(-rate / STEPS_A_DAY));
}

static FILE *open_or_exit(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file) {
        perror(path);
        exit(1);
    }
    return file;
}

static double setting(FILE *file, const char *wanted) {
    char name[64];
    double value;
    rewind(file);
    while (fscanf(file, "%63s = %lf", name, &value) == 2)
        if (strcmp(name, wanted) == 0) return value;
    fprintf(stderr, "The settings lack %s.\n", wanted);
    exit(1);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "Usage: outbreak SETTINGS RESULTS\n");
        return 2;
    }
    FILE *settings = open_or_exit(argv[1], "r");
    double contact_rate = setting(settings, "contact_rate");
    double infectious_days = setting(settings, "infectious_days");
    double reported = setting(settings, "reported");
    state = (uint64_t)setting(settings, "seed");
    fclose(settings);

    FILE *results = open_or_exit(argv[2], "w");
    fprintf(results, "week,cases,admissions\n");
    int susceptible = PEOPLE - FIRST_CASES, exposed = 0, infectious = FIRST_CASES;
    for (int week = 1; week <= WEEKS; week++) {
        int onsets = 0;
        for (int step = 0; step < 7 * STEPS_A_DAY; step++) {
            int infected = leaving(susceptible, contact_rate * infectious / PEOPLE);
            int ill = leaving(exposed, 1 / LATENT_DAYS);
            int recovered = leaving(infectious, 1 / infectious_days);
            susceptible -= infected;
            exposed += infected - ill;
            infectious += ill - recovered;
            onsets += ill;
        }
        int cases = binomial(onsets, reported);
        fprintf(results, "%d,%d,%d\n", week, cases, binomial(onsets, ADMITTED));
    }
    return fclose(results) != 0;
}
