#pragma once

#include <napi.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace thoughtloop {

// Builds a job's result on the JavaScript thread.
using ToJs = std::function<Napi::Value(Napi::Env)>;

// Runs jobs in order on one thread, off the event loop, and settles their promises.
// It keeps the process alive only while a promise is pending.
class JobQueue {
 public:
  // A pending promise. Any thread may settle it, once.
  class Ticket {
   public:
    void resolve(ToJs result) const;
    // Bad input becomes a RangeError, anything else an Error.
    void reject(const std::exception_ptr& error) const;

   private:
    friend JobQueue;
    Ticket(JobQueue* queue, Napi::Promise::Deferred deferred)
        : queue_(queue), deferred_(deferred) {}
    void settle(bool fulfilled, ToJs value) const;

    JobQueue* queue_;
    Napi::Promise::Deferred deferred_;
  };

  explicit JobQueue(Napi::Env env);

  std::pair<Napi::Promise, Ticket> promise(Napi::Env env);

  // `job` must not throw.
  void post(std::function<void()> job);

  // `job` may return an empty function, for undefined.
  Napi::Promise submit(Napi::Env env, std::function<ToJs()> job);

  // Waits for the running job and drops the rest. LibTorch must be idle when the process exits.
  void shut_down();

 private:
  void work();

  Napi::ThreadSafeFunction to_js_thread_;
  int64_t pending_ = 0;  // Touched on the JavaScript thread only.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  bool stopping_ = false;
  std::thread worker_;
};

}  // namespace thoughtloop
