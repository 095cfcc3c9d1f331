#include "agent/workloads/tickets.h"

#include "base/text.h"
#include "policy/decision/patterns.h"

#include <nettle/base64.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <nlohmann/json.hpp>

namespace bulkhead::daemon {
namespace {

constexpr size_t max_ticket_size = 100 << 10;               // a variable may have 128 KiB
constexpr std::string_view purpose = "bulkhead ticket 1\n"; // so that no signature serves as one of Slurm's

const uint8_t *bytes_in(std::string_view text) {
    return reinterpret_cast<const uint8_t *>(text.data()); // NOLINT(bugprone-suspicious-stringview-data-usage)
}

std::string in_base64(std::string_view bytes) {
    std::string text(BASE64_ENCODE_RAW_LENGTH(bytes.size()), '\0');
    base64_encode_raw(text.data(), bytes.size(), bytes_in(bytes));
    return text;
}

std::vector<uint8_t> from_base64(const std::string &text) {
    std::vector<uint8_t> bytes(BASE64_DECODE_LENGTH(text.size()));
    size_t size = bytes.size();
    base64_decode_ctx context{};
    base64_decode_init(&context);
    bytes.resize(base64_decode_update(&context, &size, bytes.data(), text.size(), text.data()) != 0 ? size : 0);
    return bytes;
}

// A job has no private directories, and must not get the node's in their place.
std::vector<maps::NumberedRule> without_private(std::vector<maps::NumberedRule> rules,
                                                const policy::OwnMounts &mounts) {
    std::erase_if(rules, [&](const maps::NumberedRule &rule) {
        return mounts.private_at(policy::place_of(rule.path)) != nullptr;
    });
    for (const auto &[path, rule] : mounts.private_directories) {
        rules.push_back({rule.origin, path, 0});
    }
    return rules;
}

} // namespace

Result<Submitter> submitter_of(uid_t user, const maps::Peer &peer, const std::string &project,
                               const maps::Workload &workload) {
    if (!peer.is_workload()) {
        return Submitter{user};
    }
    if (peer.is_broken() || workload.sets.size() != peer.subject.sandboxes) {
        return fail("the agent does not know all of the caller's rules");
    }
    Submitter submitter{user, peer.subject.mode != BH_ENFORCE_NONE, project, workload.job};
    const size_t sandboxes = workload.sets.size() - (peer.has(BH_GRANTS) ? 1 : 0);
    if (workload.has_relay) {
        return fail("a job cannot keep this sandbox's network rules; submit it from outside the sandbox");
    }
    if (sandboxes > 1) {
        return fail("a job can keep the policy of one sandbox, and the caller is in {}; submit it from the outer one",
                    sandboxes);
    }
    if (sandboxes == 1 && !workload.mounts.views.empty()) {
        return fail("a job has no views, so it cannot keep this sandbox's policy; submit it from one without a policy");
    }
    if (sandboxes == 1) {
        submitter.sandbox = without_private(workload.sets.back(), workload.mounts);
        submitter.has_containers = (peer.subject.mounting_sets >> workload.sets.size() & 1) != 0;
    }
    return submitter;
}

Result<std::string> Tickets::signature_of(std::string_view body) const {
    if (secret_.empty()) {
        return fail("the agent finds no key of munge or of auth/slurm; give it one as {} in its state directory",
                    ticket_key_file);
    }
    hmac_sha256_ctx context{};
    hmac_sha256_set_key(&context, secret_.size(), bytes_in(secret_));
    hmac_sha256_update(&context, purpose.size(), bytes_in(purpose));
    hmac_sha256_update(&context, body.size(), bytes_in(body));
    std::string digest(SHA256_DIGEST_SIZE, '\0');
    hmac_sha256_digest(&context, digest.size(), reinterpret_cast<uint8_t *>(digest.data()));
    return in_base64(digest);
}

// Queued jobs hold tickets across upgrades, so the keys stay.
Result<std::string> Tickets::sign(const Submitter &submitter) const {
    nlohmann::json fields = {{"user", submitter.user},
                             {"keeps_project", submitter.keeps_project},
                             {"project", submitter.project},
                             {"job", submitter.job},
                             {"has_containers", submitter.has_containers}};
    if (submitter.sandbox) {
        fields["sandbox"] = nlohmann::json::array();
        for (const auto &[origin, path, rights] : *submitter.sandbox) {
            fields["sandbox"].push_back(std::tie(origin, path, rights));
        }
    }
    std::string bytes;
    nlohmann::json::to_cbor(fields, bytes);
    const std::string body = in_base64(bytes);
    if (body.size() > max_ticket_size) {
        return fail("the sandbox has too many rules for a job to keep: they take over {} KiB", max_ticket_size >> 10);
    }
    return fmt::format("{}.{}", TRY(signature_of(body)), body);
}

Result<Submitter> Tickets::verify(std::string_view ticket) const {
    const std::string body(ticket.substr(ticket.find('.') + 1));
    const std::string expected = TRY(signature_of(body)) + '.';
    if (ticket.size() != expected.size() + body.size() ||
        memeql_sec(expected.data(), &ticket.front(), expected.size()) == 0) {
        return fail("its ticket is forged, or was signed with another key than this node's");
    }
    const nlohmann::json fields = nlohmann::json::from_cbor(from_base64(body));
    Submitter submitter{fields.at("user"), fields.at("keeps_project"), fields.at("project"), fields.at("job")};
    submitter.has_containers = fields.at("has_containers");
    if (fields.contains("sandbox")) {
        submitter.sandbox.emplace();
        for (const nlohmann::json &rule : fields["sandbox"]) {
            submitter.sandbox->push_back({rule.at(0), rule.at(1), rule.at(2)});
        }
    }
    return submitter;
}

} // namespace bulkhead::daemon
