#include "gpu/cipher/schedule.cuh"

#include <algorithm>
#include <numeric>
#include <omp.h>

extern "C" {
#include "core/base/huge_pages.h"
}

namespace vfl
{
namespace
{

// Long runs keep their product in registers; short ones keep a small problem from waiting on a few.
constexpr size_t LONGEST_RUN = 32, SHORTEST_LIMIT = 4;
constexpr unsigned WIDEST_WINDOW = 16;
constexpr size_t BATCH_CELLS = 1 << 24; // whose circuits are built before any is put in a group
[[maybe_unused]] constexpr size_t THREADED_CELLS = 1 << 16; // only pragmas use it

// A slot, and how many rounds pass before it holds its value.
struct Node {
    uint32_t slot = Layout::ONE, ready = 0;
};

struct Term {
    Node base;
    uint64_t exponent;
};

struct Step {
    Run run;
    uint32_t round;
};

// The width that takes fewest products. A bucket costs about four, its traffic included.
unsigned window_width(size_t terms, unsigned bits)
{
    unsigned best = 1;
    const auto cost = [&](unsigned width) {
        return vfl_ceil_div(bits, width) * (terms + (size_t(4) << width));
    };

    // One window helps only if exponents repeat, and buckets' exponents do not.
    const unsigned widest = std::min(WIDEST_WINDOW, terms >> bits != 0 ? bits : bits - 1);
    for (unsigned width = 2; width <= widest; width++)
        if (cost(width) < cost(best))
            best = width;
    return best;
}

// The runs of one column, as if it had the work space to itself.
class Circuit
{
  public:
    std::vector<uint32_t> sources;
    std::vector<Step> steps;
    uint32_t work_slots = 0;

    void build(const vfl_exponents &column, size_t index, Layout layout, Block block,
               size_t longest)
    {
        const uint32_t total = uint32_t(Layout::TOTALS + index);

        first_work_ = uint32_t(layout.first_work());
        longest_ = longest;
        const std::vector<Term> terms = terms_of(column, layout, block);
        sources.reserve(4 * terms.size()); // usually enough, and what is not used is never touched
        const Node factors[] = {power_product(terms), Node{total}};
        add_run(factors, block.first_row == 0 ? 1 : 2, total);
    }

  private:
    static std::vector<Term> terms_of(const vfl_exponents &column, Layout layout, Block block)
    {
        const auto position = [&](size_t row) -> size_t {
            const uint32_t *rows = column.rows;

            return rows == nullptr ? vfl_min(row, column.count)
                                   : std::lower_bound(rows, rows + column.count, row) - rows;
        };
        const size_t begin = position(block.first_row),
                     end = position(block.first_row + block.rows);
        std::vector<Term> terms;

        terms.reserve(end - begin);
        for (size_t i = begin; i < end; i++) {
            const size_t row = column.rows == nullptr ? i : column.rows[i];

            if (column.values[i] != 0)
                terms.push_back(
                    {Node{uint32_t(layout.first_row() + row - block.first_row)}, column.values[i]});
        }
        return terms;
    }

    // The product of base^exponent, by Horner's rule over the windows. No exponent is 0.
    Node power_product(const std::vector<Term> &terms)
    {
        uint64_t used_bits = 0;

        for (const Term &term : terms)
            used_bits |= term.exponent;
        if (used_bits <= 1) {
            std::vector<Node> bases(terms.size());

            std::transform(terms.begin(), terms.end(), bases.begin(),
                           [](const Term &term) { return term.base; });
            return product(bases.data(), bases.size());
        }

        const unsigned bits = 64 - __builtin_clzll(used_bits);
        const unsigned width = window_width(terms.size(), bits);
        unsigned shift = (bits - 1) / width * width;
        Node result = power_product(buckets(terms, shift, width));

        while (shift > 0) {
            shift -= width;
            for (unsigned bit = 1; bit < width; bit++)
                result = multiply({result, result});
            result = multiply({result, result, power_product(buckets(terms, shift, width))});
        }
        return result;
    }

    // A term for each digit, other than 0, that occurs in this window.
    std::vector<Term> buckets(const std::vector<Term> &terms, unsigned shift, unsigned width)
    {
        const uint32_t digits = 1u << width;
        const auto digit_of = [&](const Term &term) {
            return term.exponent >> shift & (digits - 1);
        };
        std::vector<uint32_t> ends(digits + 1);
        std::vector<Node> sorted(terms.size());
        std::vector<Term> result;

        for (const Term &term : terms)
            ends[digit_of(term) + 1]++;
        std::partial_sum(ends.begin(), ends.end(), ends.begin());
        for (const Term &term : terms)
            sorted[ends[digit_of(term)]++] = term.base;
        for (uint32_t digit = 1; digit < digits; digit++) {
            const uint32_t begin = ends[digit - 1];

            if (ends[digit] > begin)
                result.push_back({product(&sorted[begin], ends[digit] - begin), digit});
        }
        return result;
    }

    // A tree of runs of about equal lengths. It overwrites the nodes.
    Node product(Node *nodes, size_t count)
    {
        while (count > longest_) {
            const size_t pieces = vfl_ceil_div(count, longest_);

            for (size_t piece = 0, begin = 0; piece < pieces; piece++) {
                const size_t end = (piece + 1) * count / pieces;

                nodes[piece] = multiply(nodes + begin, end - begin);
                begin = end;
            }
            count = pieces;
        }
        return multiply(nodes, count);
    }

    Node multiply(std::initializer_list<Node> nodes)
    {
        return multiply(nodes.begin(), nodes.size());
    }

    Node multiply(const Node *nodes, size_t count)
    {
        if (count <= 1)
            return count == 0 ? Node{} : nodes[0];
        return add_run(nodes, count, first_work_ + work_slots++);
    }

    Node add_run(const Node *nodes, size_t count, uint32_t target)
    {
        Step step{{uint32_t(sources.size()), uint32_t(count), target}, 0};

        sources.resize(sources.size() + count);
        for (size_t i = 0; i < count; i++) {
            sources[step.run.first + i] = nodes[i].slot;
            step.round = std::max(step.round, nodes[i].ready);
        }
        steps.push_back(step);
        return {target, step.round + 1};
    }

    uint32_t first_work_ = 0;
    size_t longest_ = 0;
};

// Circuits that share the work space, and so run together.
class Group
{
  public:
    explicit Group(Layout layout) : first_work_(uint32_t(layout.first_work()))
    {
    }

    bool has_room(const Circuit &circuit, size_t work_slots) const
    {
        return members_.empty() || work_slots_ + circuit.work_slots <= work_slots;
    }

    void add(Circuit &&circuit)
    {
        members_.push_back({std::move(circuit), source_count_, work_slots_});
        source_count_ += uint32_t(members_.back().circuit.sources.size());
        work_slots_ += members_.back().circuit.work_slots;
    }

    Schedule merge() const
    {
        Schedule schedule;

        schedule.slots = first_work_ + work_slots_;
        schedule.source_count = source_count_;
        schedule.sources.reset(new uint32_t[source_count_]);
        vfl_prefer_huge_pages(schedule.sources.get(), source_count_ * sizeof(uint32_t));
#pragma omp parallel for if (source_count_ >= THREADED_CELLS)
        for (size_t m = 0; m < members_.size(); m++) {
            const Member &member = members_[m];
            const std::vector<uint32_t> &sources = member.circuit.sources;

            std::transform(sources.begin(), sources.end(), &schedule.sources[member.first_source],
                           [&](uint32_t slot) { return moved(slot, member); });
        }
        sort_runs(schedule);
        return schedule;
    }

  private:
    struct Member {
        Circuit circuit;
        uint32_t first_source, first_work;
    };

    uint32_t moved(uint32_t slot, const Member &member) const
    {
        return slot < first_work_ ? slot : slot + member.first_work;
    }

    void sort_runs(Schedule &schedule) const
    {
        const auto rank = [](const Step &step) {
            return (step.round + 1) * LONGEST_RUN - step.run.length;
        };
        std::vector<size_t> ends(1);

        // A column's last step, which updates its total, comes after all of its others.
        for (const Member &member : members_) {
            const size_t rounds = member.circuit.steps.back().round + 1;

            ends.resize(vfl_max(ends.size(), rounds * LONGEST_RUN + 1));
            for (const Step &step : member.circuit.steps)
                ends[rank(step) + 1]++;
        }
        std::partial_sum(ends.begin(), ends.end(), ends.begin());
        for (size_t at = LONGEST_RUN; at < ends.size(); at += LONGEST_RUN)
            schedule.round_ends.push_back(ends[at]);

        schedule.runs.resize(ends.back());
        for (const Member &member : members_)
            for (const Step &step : member.circuit.steps)
                schedule.runs[ends[rank(step)]++] = {step.run.first + member.first_source,
                                                     step.run.length,
                                                     moved(step.run.target, member)};
    }

    uint32_t first_work_, source_count_ = 0, work_slots_ = 0;
    std::vector<Member> members_;
};

// The circuits of columns [first, first + count), on several threads.
std::vector<Circuit> build_circuits(const vfl_exponents *columns, size_t first, size_t count,
                                    Layout layout, Block block)
{
    const size_t cells = layout.columns * block.rows;
    const size_t longest = std::clamp(cells / block.wave, SHORTEST_LIMIT, LONGEST_RUN);
    std::vector<Circuit> circuits(count);
    bool failed = false;

#pragma omp parallel for schedule(dynamic) reduction(|| : failed) if (cells >= THREADED_CELLS)
    for (size_t j = 0; j < count; j++) {
        try {
            circuits[j].build(columns[first + j], first + j, layout, block, longest);
        } catch (const std::bad_alloc &) { // an exception must not leave its thread
            failed = true;
        }
    }
    if (failed)
        throw std::bad_alloc();
    return circuits;
}

// How many of these columns to take at once: at least one for each thread.
size_t batch_size(const vfl_exponents *columns, size_t most, Block block)
{
    size_t count = 0;

    for (size_t cells = 0; count < most && cells < BATCH_CELLS; count++)
        cells += vfl_min(columns[count].count, block.rows);
    return vfl_min(most, vfl_max(count, size_t(omp_get_max_threads())));
}

} // namespace

vfl_status schedule_block(const vfl_exponents *columns, Layout layout, Block block,
                          const std::function<vfl_status(const Schedule &)> &take)
{
    Group group(layout);

    for (size_t first = 0, count = 0; first < layout.columns; first += count) {
        count = batch_size(columns + first, layout.columns - first, block);
        for (Circuit &circuit : build_circuits(columns, first, count, layout, block)) {
            if (!group.has_room(circuit, block.work_slots)) {
                VFL_TRY(take(group.merge()));
                group = Group(layout);
            }
            group.add(std::move(circuit));
        }
    }
    return take(group.merge());
}

} // namespace vfl
