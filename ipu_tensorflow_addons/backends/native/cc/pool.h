// Shares a kernel's tasks among threads. The C API does not lend TensorFlow's.

#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

class Pool {
 public:
  using Task = std::function<void(int64_t)>;

  // Calls `task` for each index below `count`, on at most `threads` threads.
  // The caller's is one of them, and the only one if the pool is busy.
  static void run(int64_t count, int threads, const Task& task) {
    Pool& pool = *current();
    std::unique_lock<std::mutex> turn(pool.turn_, std::defer_lock);
    if (count > 1 && threads > 1 && turn.try_lock()) {
      pool.share(count, threads, task);
    } else {
      for (int64_t index = 0; index < count; ++index) task(index);
    }
  }

 private:
  // A pool is never destroyed, since its threads never end. They do not survive
  // a fork, and so the child starts another.
  static Pool*& current() {
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { current() = new Pool; });
      return new Pool;
    }();
    return pool;
  }

  void share(int64_t count, int threads, const Task& task) {
    std::unique_lock<std::mutex> lock(mutex_);
    seats_ = std::min<int64_t>(count, threads) - 1;
    for (; workers_ < seats_; ++workers_)
      std::thread([this] { serve(); }).detach();
    task_ = &task;
    count_ = count;
    next_ = 0;
    std::fegetenv(&environment_);
    lock.unlock();
    has_seats_.notify_all();
    take_tasks();
    lock.lock();
    seats_ = 0;
    is_idle_.wait(lock, [this] { return busy_ == 0; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    while (true) {
      has_seats_.wait(lock, [this] { return seats_ > 0; });
      --seats_;
      ++busy_;
      lock.unlock();
      // TensorFlow flushes subnormal numbers to zero, and every thread must
      // agree.
      std::fesetenv(&environment_);
      take_tasks();
      lock.lock();
      if (--busy_ == 0) is_idle_.notify_one();
    }
  }

  void take_tasks() {
    try {
      for (int64_t index; (index = next_++) < count_;) (*task_)(index);
    } catch (...) {
      std::lock_guard<std::mutex> lock(mutex_);
      failure_ = std::current_exception();
    }
  }

  std::mutex turn_;  // Held by the kernel that is using the pool.
  std::mutex mutex_;
  std::condition_variable has_seats_, is_idle_;
  int workers_ = 0;
  int seats_ = 0;  // How many more workers may join in.
  int busy_ = 0;
  const Task* task_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> next_{0};
  std::fenv_t environment_;
  std::exception_ptr failure_;
};
