// What the loops of the controller and of a node have in common.
#pragma once

#include "base/result.h"

#include <chrono>
#include <condition_variable>

namespace bulkhead::cluster {

// Wakes a loop that has several informers.
class Signal {
  public:
    void raise();
    bool wait(std::chrono::milliseconds timeout); // returns whether it was raised

  private:
    std::mutex mutex_;
    std::condition_variable condition_;
    bool is_raised_ = false;
};

// Logs an error that differs from the last one, and the end of the errors.
class ErrorLog {
  public:
    ErrorLog(std::string subject, Notice notice) : subject_(std::move(subject)), notice_(std::move(notice)) {}

    bool operator()(const Result<> &outcome); // returns whether that is a success

  private:
    std::string subject_, last_;
    Notice notice_;
};

// A token bucket.
class RateLimit {
  public:
    RateLimit(double per_second, double burst) : per_second_(per_second), burst_(burst), tokens_(burst) {}

    bool take();

  private:
    double per_second_, burst_, tokens_;
    std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

} // namespace bulkhead::cluster
