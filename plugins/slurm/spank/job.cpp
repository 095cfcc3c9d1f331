#include "plugins/slurm/spank/job.h"

#include "base/address.h"

#include <slurm/slurm.h>

#include <algorithm>
#include <memory>
#include <set>
#include <span>

// The address by which Slurm itself reaches a node. slurmstepd has this function, though no header declares it.
extern "C" __attribute__((weak)) int slurm_conf_get_addr(const char *node, sockaddr_storage *address, uint16_t flags);

namespace bulkhead::slurm {
namespace {

int load_records(job_info_msg_t **answer, uint32_t job) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
    const slurm_step_id_t id{.sluid = 0, .job_id = job, .step_het_comp = NO_VAL, .step_id = NO_VAL};
#else
    const uint32_t id = job;
#endif
    return slurm_load_job(answer, id, SHOW_ALL | SHOW_LOCAL);
}

std::string text_of(const char *field) {
    return field != nullptr ? field : "";
}

} // namespace

Result<Job> load_job(uint32_t id) {
    job_info_msg_t *answer = nullptr;
    if (load_records(&answer, id) != SLURM_SUCCESS) {
        const int code = errno;
        return fail_as(code == ESLURM_INVALID_JOB_ID ? 0 : EAGAIN, "slurmctld does not give the job's account: {}",
                       slurm_strerror(code));
    }
    const std::unique_ptr<job_info_msg_t, void (*)(job_info_msg_t *)> owner(answer, slurm_free_job_info_msg);
    const std::span records(answer->job_array,
                            answer->record_count); // with the rest of an array or a heterogeneous job
    const auto own = std::ranges::find(records, id, &slurm_job_info_t::job_id);
    if (own == records.end()) {
        return fail("slurmctld does not know the job");
    }
    Job job{text_of(own->account), text_of(own->alloc_node), (own->bitflags & CRON_JOB) != 0};
    for (const slurm_job_info_t &record : records) {
        if (record.job_id == id || (own->het_job_id != 0 && record.het_job_id == own->het_job_id)) {
            job.node_lists.push_back(text_of(record.nodes));
        }
    }
    return job;
}

std::vector<std::string> addresses_of_nodes(const Job &job) {
    std::set<std::string> nodes;
    for (const std::string &list : job.node_lists) {
        auto *hosts = slurm_hostlist_create(list.c_str());
        while (const std::unique_ptr<char, decltype(&free)> name{slurm_hostlist_shift(hosts), &free}) {
            nodes.emplace(name.get());
        }
        slurm_hostlist_destroy(hosts);
    }
    std::set<std::string> addresses;
    for (const std::string &node : nodes.size() > 1 ? nodes : std::set<std::string>()) {
        if (sockaddr_storage own{};
            slurm_conf_get_addr != nullptr && slurm_conf_get_addr(node.c_str(), &own, 0) == SLURM_SUCCESS) {
            addresses.insert(SocketAddress::from(reinterpret_cast<const sockaddr &>(own)).ip.text());
        }
        for (const IpAddress &address : addresses_of(node)) { // as the job's programs find it
            addresses.insert(address.text());
        }
    }
    return {addresses.begin(), addresses.end()};
}

void set_admin_comment(uint32_t id, std::string text) {
    std::string number = std::to_string(id);
    job_desc_msg_t change;
    slurm_init_job_desc_msg(&change);
    change.job_id_str = number.data();
    change.admin_comment = text.data();
    job_array_resp_msg_t *answer = nullptr;
    slurm_update_job2(&change, &answer); // slurmd's log has the text too
    slurm_free_job_array_resp(answer);
}

} // namespace bulkhead::slurm
