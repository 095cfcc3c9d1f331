#include "agent/kernel/enforcement.h"

#include "agent/kernel/self_test.h"
#include "agent/kernel/support.h"

namespace bulkhead::kernel {
namespace {

template <typename T> Result<T> advised(Result<T> result) {
    return result ? std::move(result) : Failure(with_advice(result.error()));
}

} // namespace

Result<std::unique_ptr<Enforcement>> Enforcement::prepare(bool conceal) {
    auto enforcement = std::make_unique<Enforcement>();
    TRY(enforcement->load(conceal));
    return enforcement;
}

Result<> Enforcement::load(bool conceal) {
    pins_ = TRY(Pins::lock());
    if (const auto earlier = TRY(pins_.prepare())) {
        predecessor_ = TRY(Predecessor::open(*earlier, pins_));
    }
    programs_ = TRY(advised(Programs::load({conceal, &pins_})));
    TRY(predecessor_ ? predecessor_->carry_over(programs_) : Result<>());
    bindings_ = open_bindings(programs_);
    locator_ = open_locator(programs_);
    handover_ = open_handover(programs_);
    edges_ = TRY(open_edges(programs_));
    generations_ = open_generations(programs_);
    return {};
}

Result<> Enforcement::take_over(os::Cgroups &cgroups) {
    TRY(advised(programs_.attach()));
    TRY(predecessor_ ? predecessor_->catch_up(programs_) : Result<>());
    TRY(advised(self_test(programs_, *edges_, cgroups)));
    TRY(programs_.take_over(pins_));
    TRY(predecessor_ ? predecessor_->retire(programs_) : Result<>());
    predecessor_.reset(); // which detaches its programs and frees its maps
    return {};
}

} // namespace bulkhead::kernel
