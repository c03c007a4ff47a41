// The lanes of a warp that have parted run earliest instruction first, and join wherever they meet. As on a GPU, only
// an instruction that synchronises makes them wait for each other. A warp runs until it reaches a barrier or ends.

#include "tests/cuda/driver/warp.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include "tests/cuda/driver/failure.h"

namespace standin {

void Warp::write(Register target, const Lanes& lanes, Mask undefinedLanes) {
  undefined[target] = (undefined[target] & ~active) | (undefinedLanes & active);
  if (active == kAllLanes) {
    values[target] = lanes;
  } else {
    for (Mask rest = active; rest != 0; rest &= rest - 1) {
      values[target][std::countr_zero(rest)] = lanes[std::countr_zero(rest)];
    }
  }
}

Mask Warp::truthOf(Register predicate) const {
  uint64_t truth = 0;
  for (uint64_t i = 0; i < kLanes; ++i) truth |= (values[predicate][i] & 1) << i;
  return static_cast<Mask>(truth);
}

void Warp::requireDefined(Register source, const char* use) {
  if ((undefined[source] & active) == 0) return;
  lane = std::countr_zero(undefined[source] & active);
  throw Failure(Result::LaunchFailed, "an uninitialised value is used as {}", use);
}

Bytes Warp::reach(Space space, uint64_t address, uint32_t size, Access access) {
  if ((address & (size - 1)) != 0) {
    throw Failure(Result::MisalignedAddress, "misaligned access of {} bytes at {:#x}", size, address);
  }
  if (space == Space::Generic) {
    space = static_cast<Space>(address >> Memory::kSpaceShift);
    if (space == Space::Shared || space == Space::Local) address &= (uint64_t{1} << Memory::kSpaceShift) - 1;
  }
  if (space == Space::Shared) return block->shared.at(static_cast<uint32_t>(address), size, thread(), access);
  if (space != Space::Local) return block->global.at(address, size, access);
  if (address > block->localBytes || size > block->localBytes - address) {
    throw Failure(Result::IllegalAddress, "out of bounds: {} bytes at offset {} of {} bytes of local memory", size,
                  static_cast<int64_t>(address), block->localBytes);
  }
  const size_t offset = size_t{block->localBytes} * thread() + address;
  return {&block->local[offset], &block->localMarks[offset]};
}

namespace {

class Grid {
 public:
  Grid(const Launch& launch, Memory& memory, int64_t branchLimit)
      : launch_(launch),
        kernel_(*launch.kernel),
        block_{memory, memory.newLaunchMark(), kernel_.localBytes},
        warps_((launch.threads + kLanes - 1) / kLanes),
        undefinedAtStart_(kernel_.registerCount, kAllLanes),
        branchLimit_(branchLimit) {
    // Kept from launch to launch, since fresh pages cost more than most kernels. Launches never overlap.
    static std::vector<Lanes> registers;
    registers.resize(std::max(registers.size(), warps_.size() * kernel_.registerCount));
    for (size_t i = 0; i < warps_.size(); ++i) prepare(warps_[i], i, &registers[i * kernel_.registerCount]);
    block_.local.resize(size_t{kernel_.localBytes} * launch.threads);
  }

  Statistics run(std::mt19937_64& chance) {
    std::vector<uint32_t> order(launch_.blocks);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, chance);
    block_.global.timeline().beginLaunch();
    for (const uint32_t number : order) {
      block_.global.timeline().beginBlock();
      try {
        runBlock(number);
      } catch (const Failure& failure) {
        throw Failure(failure.result(), "{}, in kernel {}, block {}, thread {}, at `{}`", failure.what(), kernel_.name,
                      number, running_->thread(), instruction_->text);
      }
    }
    return block_.statistics;
  }

 private:
  void prepare(Warp& warp, size_t number, Lanes* registers) {
    warp.block = &block_;
    warp.number = static_cast<int>(number);
    warp.values = registers;
    auto set = [&](Register target, uint64_t value) {
      registers[target].fill(value);
      undefinedAtStart_[target] = 0;
    };
    for (const auto& [value, target] : kernel_.constants) set(target, value);
    for (size_t i = 0; i < launch_.arguments.size(); ++i) set(kernel_.parameters[i].value, launch_.arguments[i]);
    set(kThreadCount, launch_.threads);
    set(kBlockCount, launch_.blocks);
    for (const Register target : {kThreadNumber, kLaneNumber, kBlockNumber}) set(target, 0);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      registers[kLaneNumber][lane] = lane;
      registers[kThreadNumber][lane] = number * kLanes + lane;
    }
  }

  void runBlock(uint32_t number) {
    block_.shared.reset(launch_.sharedBytes + kernel_.staticSharedBytes);
    block_.localMarks.assign(block_.local.size(), kUndefined);
    branches_ = 0;
    for (Warp& warp : warps_) {
      warp.values[kBlockNumber].fill(number);
      warp.undefined = undefinedAtStart_;
      warp.alive = kAllLanes >> std::max<int>(0, (warp.number + 1) * kLanes - static_cast<int>(launch_.threads));
      warp.paths = {{0, warp.alive}};
      warp.copies.clear();
      warp.committedGroups = {};
    }
    for (const Instruction* barrier = nullptr;; barrier = nullptr) {
      for (Warp& warp : warps_) {
        running_ = &warp;
        if (!runToBarrier(warp)) continue;
        if (barrier != nullptr && barrier != instruction_) {
          throw Failure(Result::LaunchFailed, "the warps of a block wait at different barriers");
        }
        barrier = instruction_;
      }
      if (barrier == nullptr) return;
      block_.shared.syncBlock();
    }
  }

  /// False if the warp has ended.
  bool runToBarrier(Warp& warp) {
    while (!warp.paths.empty()) {
      auto earliest = std::ranges::min_element(warp.paths, {}, [](Warp::Path p) { return std::pair(p.waits, p.next); });
      const Warp::Path path = *earliest;
      if (path.waits) {
        instruction_ = &kernel_.code[path.next];
        warp.lane = std::countr_zero(path.lanes);
        throw Failure(Result::LaunchFailed, "deadlock: only lanes {:#010x} of the warp arrive", path.lanes);
      }
      warp.paths.erase(earliest);
      if (follow(warp, path)) return true;
    }
    return false;
  }

  static void add(Warp& warp, Warp::Path path) {
    if (path.lanes == 0) return;
    const auto other = std::ranges::find(warp.paths, path.next, &Warp::Path::next);
    if (other == warp.paths.end()) return warp.paths.push_back(path);
    *other = {path.next, other->lanes | path.lanes};
  }

  static Mask awaitedBy(const Warp& warp, const Instruction& instruction) {
    if (instruction.flow == Flow::WholeWarp) return kAllLanes;
    if (instruction.flow == Flow::Barrier) return warp.alive;
    const Lanes& members = warp.values[instruction.operands[instruction.operandCount - 1]];
    if ((warp.active & ~members[std::countr_zero(warp.active)]) != 0) {
      throw Failure(Result::LaunchFailed, "a lane is not in the member mask");
    }
    return warp.alive & members[std::countr_zero(warp.active)];
  }

  /// Runs a path until it parts, waits or may meet another. True if it has arrived at a barrier.
  bool follow(Warp& warp, Warp::Path path) {
    uint32_t stop = UINT32_MAX;
    for (const Warp::Path other : warp.paths) {
      if (other.next > path.next) stop = std::min(stop, other.next);
    }
    while (path.next != stop) {
      const Instruction& instruction = *(instruction_ = &kernel_.code[path.next++]);
      ++block_.statistics.instructions;
      warp.active = path.lanes;
      if (instruction.guard != kSink) {
        warp.requireDefined(instruction.guard, "a condition");
        warp.active &= warp.truthOf(instruction.guard) ^ (instruction.negatesGuard ? kAllLanes : 0);
        if (warp.active == 0) continue;
      }
      if (instruction.flow == Flow::Branch) {
        if (++branches_ > branchLimit_) throw Failure(Result::LaunchTimeout, "the block does not end");
        add(warp, {static_cast<uint32_t>(instruction.offset), warp.active});
        path.lanes &= ~warp.active;
        break;
      }
      if (instruction.flow == Flow::Exit) {
        warp.alive &= ~warp.active;
        path.lanes &= ~warp.active;
        for (Warp::Path& other : warp.paths) other.waits = false;
        break;
      }
      if (instruction.flow != Flow::Next && awaitedBy(warp, instruction) != warp.active) {
        add(warp, {path.next - 1, path.lanes, true});
        return false;
      }
      if (instruction.flow == Flow::Barrier) {
        add(warp, path);
        return true;
      }
      instruction.run(warp, instruction);
    }
    add(warp, path);
    return false;
  }

  const Launch& launch_;
  const Kernel& kernel_;
  Block block_;
  std::vector<Warp> warps_;
  std::vector<Mask> undefinedAtStart_;
  int64_t branchLimit_;
  int64_t branches_ = 0;
  const Warp* running_ = nullptr;
  const Instruction* instruction_ = nullptr;
};

}  // namespace

Statistics run(const Launch& launch, Memory& memory, std::mt19937_64& chance, int64_t branchLimit) {
  return Grid(launch, memory, branchLimit).run(chance);
}

}  // namespace standin
