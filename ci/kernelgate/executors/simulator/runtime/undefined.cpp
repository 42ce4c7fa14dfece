// Decides whether the use of an undefined value, such as a read of unwritten memory, is a finding.
//
// In a source it always is. A compiler, though, moves loads out of their conditions and widens them, so right PTX reads
// values that it then drops. There the launch runs again with other bytes for the undefined ones, and the use is a
// finding if the launch then writes something else.
#include "runtime.h"

extern "C" dim3 blockIdx;

namespace kg::sim {

namespace {

// The first run has zeros. These two are NaN or -1, and a large number, which a maximum does not hide.
constexpr char kOtherBytes[] = {char(0xff), 0x7b};

List<Finding> uses;  // the first at each site
char trial_byte;
size_t trial_first, trial_end;  // the uses that get the trial byte

bool run_trial(char byte, size_t first = 0, size_t end = -1) {
  trial_byte = byte, trial_first = first, trial_end = end;
  run_launch();
  return launch->finding.cause == Cause::kNone;
}

Finding use_that_matters(uint64_t digest, char byte, size_t count) {
  size_t first = 0;
  for (size_t end = count; end - first > 1;) {
    const size_t middle = (first + end) / 2;
    (run_trial(byte, first, middle) && digest_of_writes() == digest ? first : end) = middle;
  }
  return uses.items[first];
}

Finding judge() {
  const uint64_t digest = digest_of_writes();
  const size_t count = uses.size;
  char telling_byte = 0;
  for (const char byte : kOtherBytes) {
    if (!run_trial(byte)) return use_that_matters(digest, byte, count);
    if (digest_of_writes() != digest) telling_byte = byte;
  }
  if (!telling_byte) return {};
  const Finding use = use_that_matters(digest, telling_byte, count);
  if ((launch->is_deferred = launch->may_defer)) {
    run_trial(0), keep_result();
    for (const char byte : kOtherBytes) run_trial(byte), mark_differences();
  }
  return use;
}

}  // namespace

char undefined_byte(const Finding& use) {
  if (!launch->is_ptx) report(use);
  size_t at = 0;
  while (at != uses.size && uses.items[at].first.site != use.first.site) ++at;
  if (at == uses.size) {
    uses.add(use);
    uses.items[at].workgroup = blockIdx;
  }
  return trial_first <= at && at < trial_end ? trial_byte : 0;
}

void judge_undefined_values() {
  if (uses.size && launch->finding.cause == Cause::kNone) launch->finding = judge();
  uses.size = trial_end = 0;
}

}  // namespace kg::sim
