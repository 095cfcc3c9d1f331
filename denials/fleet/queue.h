// A node's store, read as the queue of what is yet to be forwarded. Nothing is written to it.
#pragma once

#include "denials/store.h"

#include <map>

namespace bulkhead::denials {

// How far a store has been sent.
struct Position {
    int64_t id = 0;      // the last
    Time time;           // of the last row. With the id, it tells this store from one that was begun anew
    int64_t settled = 0; // no row up to this id can grow any more
};

struct Sender {
    std::string node;
    std::string store; // its random id, which tells two nodes of one name apart. Empty before schema 4
};

struct Batch {
    std::vector<Denial> rows; // new ones, and those whose count has grown
    Position next;
    int64_t added = 0;   // the new ones, which come last
    int64_t lost = 0;    // rows that were removed before they were sent
    int64_t backlog = 0; // ids after `next`
    Time oldest;         // of the new rows
    bool is_anew = false;
    bool is_last = true;               // for now
    std::optional<AgentReport> report; // none if no agent has left one lately
    std::string store;                 // as in Sender
};

class Queue {
  public:
    explicit Queue(std::string path) : path_(std::move(path)) {}

    Result<Sender> sender() const;

    Result<Batch> after(Position position, size_t limit) const; // of new rows, and of those that have grown
    void confirm(const Batch &batch);
    void forget() { sent_counts_.clear(); } // after which the rows that may have grown are sent again

  private:
    Result<Batch> read(Position position, size_t limit) const;

    std::string path_;
    std::map<int64_t, int64_t> sent_counts_; // of the unsettled rows that have repeats, by the id
};

} // namespace bulkhead::denials
