/* Steps on sparse columns, a vector of one row's entries at a time. */
#include "../losses/simd/formulas.h"
#include "../losses/simd/partial.h"
#include "sgd.h"

enum { POSITION_AND_SQUARES, PEAK_AND_LAG };
/* How many entries ahead the rows are requested, and then the records that they name. */
enum { ENTRIES_AHEAD = 384, RECORDS_AHEAD = 128 };

typedef struct {
    vec first, second;
} two_fields;

/* Some entries of a row. Lanes past its end repeat the last record, with the value zero. */
typedef struct {
    fr_record *records[FR_LANES];
    vec values;
} entries;

INLINE entries read_entries(fr_record *records, fr_row row, ptrdiff_t at, int is_last)
{
    entries found;
    UNROLLED for (int lane = 0; lane < FR_LANES; lane++)
        found.records[lane] =
            records + row.columns[is_last ? smaller(at + lane, row.length - 1) : at + lane];
    found.values = load_some(row.values + at, is_last ? row.length - at : FR_LANES, 0);
    return found;
}

INLINE two_fields gather(fr_record *const *records, int which)
{
    pair even[FR_LANES / 2], odd[FR_LANES / 2];
    UNROLLED for (int part = 0; part < FR_LANES / 2; part++) {
        even[part] = ((const pair *)records[2 * part])[which];
        odd[part] = ((const pair *)records[2 * part + 1])[which];
    }
    return (two_fields){evens(join(even), join(odd)), odds(join(even), join(odd))};
}

/* From the last lane down, so that a repeated record ends with the values of its first. */
INLINE void scatter(fr_record *const *records, int which, vec first, vec second)
{
    vec even = evens(first, second), odd = odds(first, second);
    UNROLLED for (int lane = FR_LANES - 2; lane >= 0; lane -= 2) {
        ((pair *)records[lane + 1])[which] = (pair){odd[lane], odd[lane + 1]};
        ((pair *)records[lane])[which] = (pair){even[lane], even[lane + 1]};
    }
}

/* The part of a position that the L1 penalty takes away. */
INLINE vec shrinkage(const fr_sparse_step *step, vec position, vec squares)
{
    vec most = keep_where(squares > 0, step->l1 / (squares + step->l2));
    return choose(position > most, most, greater(position, -most));
}

/* A coefficient learnt from values smaller than this one is mostly noise, and is scaled down to
 * match (Ross, Mineiro and Langford, 2013). */
INLINE vec trusted(vec position, vec squares, vec square)
{
    return choose(square > squares, position * (squares / square), position);
}

INLINE vec averaged_coefficient(const fr_sparse_step *step, fr_record *const *records)
{
    two_fields found = gather(records, POSITION_AND_SQUARES);
    if (step->averaged) found.first -= gather(records, PEAK_AND_LAG).second * (1 / step->averaged);
    if (step->l1 > 0) found.first -= shrinkage(step, found.first, found.second);
    return found.first;
}

INLINE vec products(const fr_sparse_step *step, entries some, double root)
{
    vec values = some.values * root;
    if (!step->scale) return values * averaged_coefficient(step, some.records);
    two_fields found = gather(some.records, POSITION_AND_SQUARES);
    if (step->rescales) found.first = trusted(found.first, found.second, values * values);
    if (step->l1 > 0) found.first -= shrinkage(step, found.first, found.second);
    return values * found.first;
}

/* A value carries the share of its column's penalty that its square has of the column's squares.
 * `peak` keeps the steps of one row from overshooting it, whatever the scales of its columns. */
INLINE void step_on(const fr_sparse_step *step, entries some, double root, double slope,
                    double length, double usual_length)
{
    two_fields head = gather(some.records, POSITION_AND_SQUARES);
    two_fields tail = gather(some.records, PEAK_AND_LAG);
    vec values = some.values * root, square = values * values;
    vec position = head.first, squares = head.second, peak = tail.first;
    if (step->rescales) position = trusted(position, squares, square);
    if (step->is_new) squares += square, peak = greater(peak, square * length);
    vec decay = step->l2 * (square / squares), gradient = slope * values + decay * position;
    if (step->l1 > 0) gradient += square * shrinkage(step, position, squares);
    vec crowding = peak * (double)step->together;
    if (step->together > 1 && !step->is_new) /* no minibatch holds more than the whole column */
        crowding = lesser(crowding, greater(peak, squares * usual_length));
    vec stiffness =
        ((squares + step->l2) * (1 / step->sweep) + crowding) * (1 / step->scale) + decay;
    position -= keep_where(square > 0, gradient / stiffness);
    scatter(some.records, POSITION_AND_SQUARES, position, squares);
    if (step->is_new || step->averaged)
        scatter(some.records, PEAK_AND_LAG, peak,
                tail.second + step->averaged * (position - head.first));
}

/* Requests the records of a later row's entries from `at` on, as far as it has any. */
INLINE void request_records(const fr_record *records, fr_row later, ptrdiff_t at, int count)
{
    if (at + count <= later.length)
        UNROLLED for (int lane = 0; lane < count; lane++)
            __builtin_prefetch(records + later.columns[at + lane]);
    else if (at < later.length)
        UNROLLED for (int lane = 0; lane < count; lane++)
            __builtin_prefetch(records + later.columns[smaller(at + lane, later.length - 1)]);
}

INLINE void walk_as(const fr_sparse_step step, fr_record *records, const fr_row *rows,
                    ptrdiff_t n_rows, const double *roots, double *errors)
{
    if (step.loss.kind > FR_HUBER) __builtin_unreachable();
    ptrdiff_t n_entries = 1, at;
    double usual_length = 0; /* of the row that a random entry is in */
    for (ptrdiff_t r = 0; r < n_rows; r++)
        n_entries += rows[r].length, usual_length += (double)rows[r].length * rows[r].length;
    usual_length /= n_entries;
    ptrdiff_t ahead = smaller(1 + RECORDS_AHEAD * n_rows / n_entries, n_rows);
    for (ptrdiff_t r = 0; r < ahead; r++)
        for (at = 0; at < rows[r].length; at++) request_records(records, rows[r], at, 1);

    for (ptrdiff_t first = 0; first < n_rows; first += step.together) {
        ptrdiff_t last = smaller(first + step.together, n_rows);
        for (ptrdiff_t r = first; r < last; r++) {
            vec sum = {0};
            fr_row row = rows[r], later = rows[smaller(r + ahead, n_rows - 1)];
            for (at = 0; at + FR_LANES <= row.length; at += FR_LANES) {
                __builtin_prefetch(row.values + at + ENTRIES_AHEAD);
                __builtin_prefetch(row.columns + at + ENTRIES_AHEAD);
                request_records(records, later, at, FR_LANES / 2);
                if (!step.scale) request_records(records, later, at + FR_LANES / 2, FR_LANES / 2);
                sum += products(&step, read_entries(records, row, at, 0), roots[r]);
            }
            __builtin_prefetch(row.values + at + ENTRIES_AHEAD);
            if (at < row.length) sum += products(&step, read_entries(records, row, at, 1), roots[r]);
            for (; at < later.length; at += FR_LANES) request_records(records, later, at, FR_LANES);
            errors[r] += lane_sum(sum);
        }
        for (ptrdiff_t r = first; r < last && step.scale; r++) {
            fr_row row = rows[r], later = rows[smaller(r + ahead, n_rows - 1)];
            double root = roots[r], slope = step.gain * errors[r];
            if (step.loss.kind != FR_SQUARED)
                slope = step.gain * root
                        * loss_at(step.loss, splat(errors[r] / root), splat(0)).derivative[0];
            for (at = 0; at + FR_LANES <= row.length; at += FR_LANES) {
                request_records(records, later, at + FR_LANES / 2, FR_LANES / 2);
                step_on(&step, read_entries(records, row, at, 0), root, slope, row.length,
                        usual_length);
            }
            if (at < row.length)
                step_on(&step, read_entries(records, row, at, 1), root, slope, row.length,
                        usual_length);
        }
    }
}

static void walk(const fr_sparse_step *given, fr_record *records, const fr_row *rows,
                 ptrdiff_t n_rows, const double *roots, double *errors)
{
    fr_sparse_step step = *given;
    /* The compiler gives the usual first pass a copy of the loops without its tests. */
    if (step.scale > 0 && !(step.l1 > 0) && step.together == 1 && step.is_new && step.rescales) {
        step.l1 = 0, step.together = 1, step.is_new = step.rescales = 1;
        walk_as(step, records, rows, n_rows, roots, errors);
    } else {
        walk_as(step, records, rows, n_rows, roots, errors);
    }
}

static void coefficients(const fr_sparse_step *step, fr_record *records, ptrdiff_t n, double *out)
{
    for (ptrdiff_t at = 0; at < n; at += FR_LANES) {
        fr_record *some[FR_LANES];
        UNROLLED for (int lane = 0; lane < FR_LANES; lane++)
            some[lane] = records + smaller(at + lane, n - 1);
        store_some(out + at, averaged_coefficient(step, some), smaller(FR_LANES, n - at));
    }
}
