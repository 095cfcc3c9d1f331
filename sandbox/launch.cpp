#include "sandbox/launch.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

using Connection = std::optional<Result<api::Client>>; // none where the agent is not asked

Connection connect_if(bool is_wanted) {
    return is_wanted ? Connection(api::Client::connect()) : std::nullopt;
}

Result<Plan> plan_for(Spec spec, Context context) {
    Layers layers = TRY(find_layers(spec, context));
    Host host = TRY(inspect_host(spec, std::move(context), std::move(layers)));
    return make_plan(std::move(spec), std::move(host));
}

Result<Plan> launch(const Options &options, Connection &agent, const AtExit &at_exit, std::vector<std::string> &notes) {
    Context context = TRY(find_context(options, agent ? &*agent : nullptr));
    if (context.project.caller_is_login &&
        !context.project.name.empty()) { // first, since its policy may lie in the project
        TRY((*agent)->call(api::LauncherRequest{options.project}));
    }
    Spec spec = TRY(read_spec(options, context));
    if (context.has_agent && spec.policy.network.is_restricted) {
        TRY((*agent)->call(api::LauncherRequest{options.project, true}));
    }
    // A confined caller may not write the record's directory, and the attempt would be a denial.
    Record record = context.project.caller_is_bound ? Record() : Record::locate();
    if (spec.identity.is_switch) { // the record belongs to the caller, so create it before the change of user
        record.create();
    }
    TRY(assume_identity(spec.identity));
    // It starts while the plan is made, and ends by itself if that is refused.
    std::optional<RelayProcess> relay;
    if (spec.policy.network.is_restricted) {
        relay = TRY(RelayProcess::start(spec.policy.network));
        spec.certificates = relay->certificates();
    }
    Plan plan = TRY(plan_for(std::move(spec), std::move(context)));
    TRY(check_start(plan));

    notes = plan.notes;
    for (const Gap &gap : plan.gaps) {
        if (!gap.is_kernel_limit()) {
            notes.push_back(gap.text());
        }
    }
    record.create();
    TRY(apply(plan, {plan.host.layers.bpf ? &**agent : nullptr, plan.host.layers.network ? &*relay : nullptr, at_exit},
              std::move(record), notes));
    return plan;
}

} // namespace

Result<Plan> confine_self(const Options &options, const Notice &notice, const AtExit &at_exit) {
    Connection agent = connect_if(wants_layer(options, "bpf"));
    std::vector<std::string> notes;
    auto plan = launch(options, agent, at_exit, notes);
    std::ranges::for_each(notes, notice);
    if (!plan) {
        notes.push_back("refused: " + plan.error().message);
    }
    if (agent && *agent && !notes.empty()) {
        static_cast<void>((*agent)->call(api::NoteRequest{notes})); // best effort: the user has seen the notes
    }
    return plan;
}

Result<Plan> preview(Options options, bool asks_agent) {
    options.is_preview = true;
    Connection agent = connect_if(asks_agent && wants_layer(options, "bpf"));
    Context context = TRY(find_context(options, agent ? &*agent : nullptr));
    Spec spec = TRY(read_spec(options, context));
    return plan_for(std::move(spec), std::move(context));
}

} // namespace bulkhead::sandbox
