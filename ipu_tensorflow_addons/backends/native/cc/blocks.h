// Keeps the memory of recent outputs for the next ones.
//
// Without oneDNN, TensorFlow takes each tensor from malloc, which gives large
// blocks back to the system. To touch fresh pages can cost more than a kernel.

#pragma once

#include <cstdlib>
#include <list>
#include <mutex>
#include <new>

class Blocks {
 public:
  struct Block {
    void* data;
    size_t bytes;
  };

  static bool suit(size_t bytes) {
    return bytes >= kLeastBytes && bytes <= kMostBytes / 2;
  }

  // Returns a block of at least this size, and of at most twice it.
  static Block take(size_t bytes) {
    Blocks& blocks = shared();
    if (Lock lock{blocks.mutex_, std::try_to_lock}) {
      auto best = blocks.idle_.end();
      for (auto it = blocks.idle_.begin(); it != blocks.idle_.end(); ++it) {
        if (it->bytes < bytes || it->bytes > 2 * bytes) continue;
        if (best == blocks.idle_.end() || it->bytes < best->bytes) best = it;
      }
      if (best != blocks.idle_.end()) return blocks.remove(best);
    }
    void* data;
    if (posix_memalign(&data, kAlignment, bytes)) throw std::bad_alloc();
    return {data, bytes};
  }

  static void give_back(Block block) {
    Blocks& blocks = shared();
    Lock lock{blocks.mutex_, std::try_to_lock};
    if (!lock) return std::free(block.data);
    blocks.idle_.push_front(block);
    blocks.idle_bytes_ += block.bytes;
    while (blocks.idle_bytes_ > kMostBytes) {
      std::free(blocks.remove(std::prev(blocks.idle_.end())).data);
    }
  }

 private:
  // Nobody waits for the lock, since a fork may have left it held.
  using Lock = std::unique_lock<std::mutex>;

  static constexpr size_t kAlignment = 64;  // As TensorFlow needs.
  static constexpr size_t kLeastBytes = 1 << 18, kMostBytes = 1 << 26;

  // It is never destroyed, since tensors may outlive this library's objects.
  static Blocks& shared() {
    static Blocks* blocks = new Blocks;
    return *blocks;
  }

  Block remove(std::list<Block>::iterator place) {
    Block block = *place;
    idle_bytes_ -= block.bytes;
    idle_.erase(place);
    return block;
  }

  std::mutex mutex_;
  std::list<Block> idle_;  // The most recent first.
  size_t idle_bytes_ = 0;
};
