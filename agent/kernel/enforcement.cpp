#include "agent/kernel/enforcement.h"

namespace bulkhead::kernel {
namespace {

template <typename T> Result<T> with_advice_on_error(Result<T> result) {
    return result ? std::move(result) : Failure(api::with_advice(result.error()));
}

Result<api::KernelFeatures> test_private_copy() {
    auto cgroups = TRY(os::MountedCgroups::find(TRY(os::read_mounts())));
    Programs programs = TRY(Programs::load({}));
    TRY(programs.attach(TRY(cgroups.open("/"))));
    TRY(self_test(programs, *TRY(open_edges(programs)), cgroups, "/dev/shm"));
    return programs.features();
}

} // namespace

Result<std::unique_ptr<Enforcement>> Enforcement::prepare(bool conceal) {
    auto enforcement = std::make_unique<Enforcement>();
    const Pins &pins = enforcement->pins_ = TRY(Pins::lock());
    TRY(pins.prepare());
    const Programs &programs = enforcement->programs_ = TRY(with_advice_on_error(Programs::load({conceal, &pins})));
    enforcement->bindings_ = open_bindings(programs);
    enforcement->locator_ = open_locator(programs);
    enforcement->pinned_store_ = open_pinned_store(programs);
    enforcement->edges_ = TRY(open_edges(programs));
    enforcement->generations_ = open_generations(programs);
    enforcement->machine_ = open_machine(programs);
    return enforcement;
}

Result<> Enforcement::attach(os::Cgroups &cgroups) {
    TRY(with_advice_on_error(programs_.attach(TRY(cgroups.open("/")))));
    return with_advice_on_error(self_test(programs_, *edges_, cgroups, pins_.directory()));
}

Result<api::KernelFeatures> try_enforcing() {
    return with_advice_on_error(test_private_copy());
}

} // namespace bulkhead::kernel
