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
uint32_t trial_site;  // 0: every site

bool changes_the_result(uint64_t digest, char byte, uint32_t site) {
  trial_byte = byte, trial_site = site;
  run_launch();
  return launch->finding.cause != Cause::kNone || digest_of_writes() != digest;
}

Finding first_use_that_matters() {
  const uint64_t digest = digest_of_writes();
  const size_t count = uses.size;
  for (const char byte : kOtherBytes) {
    if (!changes_the_result(digest, byte, 0)) continue;
    for (size_t at = 0; count > 1 && at < count; ++at) {
      if (changes_the_result(digest, byte, uses.items[at].first.site)) return uses.items[at];
    }
    return uses.items[0];
  }
  return {};
}

}  // namespace

char undefined_byte(const Finding& use) {
  if (!launch->is_ptx) report(use);
  const Finding* known = uses.begin();
  while (known != uses.end() && known->first.site != use.first.site) ++known;
  if (known == uses.end()) {
    uses.add(use);
    uses.end()[-1].workgroup = blockIdx;
  }
  return !trial_site || trial_site == use.first.site ? trial_byte : 0;
}

void judge_undefined_values() {
  if (uses.size && launch->finding.cause == Cause::kNone) launch->finding = first_use_that_matters();
  uses.size = trial_byte = trial_site = 0;
}

}  // namespace kg::sim
