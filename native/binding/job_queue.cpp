#include "binding/job_queue.h"

#include <ATen/Parallel.h>

namespace thoughtloop {

JobQueue::JobQueue(Napi::Env env)
    : to_js_thread_(Napi::ThreadSafeFunction::New(env, Napi::Function(), "thoughtloop", 0, 1)),
      worker_([this] { work(); }) {
  to_js_thread_.Unref(env);
  // Hooks run latest first, so the worker stops before the thread-safe function goes.
  env.AddCleanupHook([this] { shut_down(); });
}

void JobQueue::work() {
  at::init_num_threads();
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    const auto job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

void JobQueue::post(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  jobs_.push_back(std::move(job));
  changed_.notify_one();
}

void JobQueue::shut_down() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    changed_.notify_one();
  }
  if (worker_.joinable()) worker_.join();
  jobs_.clear();
}

std::pair<Napi::Promise, JobQueue::Ticket> JobQueue::promise(Napi::Env env) {
  const Napi::Promise::Deferred deferred(env);
  if (pending_++ == 0) to_js_thread_.Ref(env);
  return {deferred.Promise(), Ticket(this, deferred)};
}

Napi::Promise JobQueue::submit(Napi::Env env, std::function<ToJs()> job) {
  const auto pending = promise(env);
  post([ticket = pending.second, job = std::move(job)] {
    try {
      ticket.resolve(job());
    } catch (...) {
      ticket.reject(std::current_exception());
    }
  });
  return pending.first;
}

void JobQueue::Ticket::settle(bool fulfilled, ToJs value) const {
  queue_->to_js_thread_.NonBlockingCall(
      [ticket = *this, fulfilled, value = std::move(value)](Napi::Env env, Napi::Function) {
        if (--ticket.queue_->pending_ == 0) ticket.queue_->to_js_thread_.Unref(env);
        const auto result = value ? value(env) : env.Undefined();
        fulfilled ? ticket.deferred_.Resolve(result) : ticket.deferred_.Reject(result);
      });
}

void JobQueue::Ticket::resolve(ToJs result) const { settle(true, std::move(result)); }

void JobQueue::Ticket::reject(const std::exception_ptr& error) const {
  std::string message = "The engine failed for an unknown reason.";
  bool bad_input = false;
  try {
    std::rethrow_exception(error);
  } catch (const c10::Error& failure) {
    message = failure.what_without_backtrace();
    bad_input = dynamic_cast<const c10::ValueError*>(&failure) != nullptr;
  } catch (const std::exception& failure) {
    message = failure.what();
  } catch (...) {
  }
  settle(false, [=](Napi::Env env) {
    return bad_input ? Napi::RangeError::New(env, message).Value()
                     : Napi::Error::New(env, message).Value();
  });
}

}  // namespace thoughtloop
