// Modules, launches and graphs.

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <set>

#include "tests/cuda/driver/api.h"
#include "tests/cuda/driver/device.h"

using namespace standin;

namespace {

/// The least that a device from sm_80 on allows.
constexpr int kMaxSharedBytes = 99 << 10;

Launch launchOf(const Device& device, const CuKernelNode& node) {
  const Kernel& kernel = device.kernelOf(node.function);
  if (node.gridY != 1 || node.gridZ != 1 || node.blockY != 1 || node.blockZ != 1 || node.extra != nullptr) {
    throw Failure(Result::InvalidValue, "the stand-in has only launches in one dimension, with plain parameters");
  }
  if (node.gridX == 0 || node.gridX > INT32_MAX || node.blockX == 0 || node.blockX > kernel.maxThreads ||
      node.sharedBytes > kernel.maxSharedBytes) {
    throw Failure(Result::InvalidValue, "{} cannot run as {} blocks of {} threads with {} bytes of shared memory",
                  kernel.name, node.gridX, node.blockX, node.sharedBytes);
  }
  Launch launch = {&kernel, node.gridX, node.blockX, node.sharedBytes, std::vector<uint64_t>(kernel.parameters.size())};
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    std::memcpy(&launch.arguments[i], node.parameters[i], kernel.parameters[i].bytes);
  }
  return launch;
}

void writeErrorLog(const char* message, unsigned count, const int* options, void** values) {
  constexpr int kBuffer = 5;
  constexpr int kSize = 6;
  const auto buffer = std::find(options, options + count, kBuffer) - options;
  const auto size = std::find(options, options + count, kSize) - options;
  if (buffer == count || size == count) return;
  std::snprintf(static_cast<char*>(values[buffer]), reinterpret_cast<uintptr_t>(values[size]), "%s", message);
}

/// Its module has no kernels.
Handle loadMachineCode(Device& device, const void* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  const int64_t capability = header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
  if (device.setting("takes_machine_code") == 0 || capability / 10 != device.setting("major") ||
      capability % 10 > device.setting("minor")) {
    throw Failure(Result::NoBinaryForGpu, "no use for code for sm_{}", capability);
  }
  device.counters["machine_code"] = capability;
  return device.modules.add(std::make_shared<Module>(".version 7.0 .target sm_80 .address_size 64", device.memory));
}

/// The latest node that may run does, so that a missing dependency shows.
void runGraph(Device& device, std::vector<Graph::Node> nodes) {
  std::set<Handle> done;
  while (!nodes.empty()) {
    const auto ready = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Graph::Node& node) {
      return std::ranges::all_of(node.dependencies, [&](Handle other) { return done.contains(other); });
    });
    device.kernelOf(ready->function);
    device.runKernel(ready->launch);
    done.insert(ready->handle);
    nodes.erase(std::next(ready).base());
  }
}

Graph::Node& nodeOf(Graph& graph, Handle handle) {
  const auto found = std::ranges::find(graph.nodes, handle, &Graph::Node::handle);
  if (found == graph.nodes.end()) throw Failure(Result::InvalidValue, "{:#x} is not a node of the graph", handle);
  return *found;
}

}  // namespace

int cuModuleLoadDataEx(CuHandle* module, const void* text, unsigned count, int* options, void** values) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.loadingThreads.insert(gettid());
    try {
      *module = std::strncmp(static_cast<const char*>(text), ELFMAG, SELFMAG) == 0
                    ? loadMachineCode(device, text)
                    : device.modules.add(std::make_shared<Module>(static_cast<const char*>(text), device.memory));
    } catch (const Failure& failure) {
      writeErrorLog(failure.what(), count, options, values);
      throw;
    }
  });
}

int cuModuleUnload(CuHandle module) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.streams.awaitAll();
    device.modules.remove(module);
  });
}

int cuModuleGetFunction(CuHandle* function, CuHandle module, const char* name) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    std::vector<Kernel>& kernels = device.modules[module]->kernels();
    const auto found = std::ranges::find(kernels, name, &Kernel::name);
    if (found == kernels.end() && !kernels.empty())
      throw Failure(Result::NotFound, "the module has no kernel {}", name);
    static Kernel& machineCode = *new Kernel{.name = "machine code", .maxThreads = 0};
    *function = device.functions.add(
        std::make_shared<Function>(Function{device.modules[module], kernels.empty() ? &machineCode : &*found}));
  });
}

int cuFuncSetAttribute(CuHandle function, int attribute, int value) {
  constexpr int kMaxDynamicSharedBytes = 8;
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    if (attribute != kMaxDynamicSharedBytes || value < 0 || value > kMaxSharedBytes) {
      throw Failure(Result::InvalidValue, "attribute {} cannot be {}", attribute, value);
    }
    device.kernelOf(function).maxSharedBytes = value;
  });
}

int cuLaunchKernel(CuHandle function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY,
                   unsigned blockZ, unsigned sharedBytes, CuHandle stream, void** parameters, void** extra) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    const CuKernelNode node = {function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, parameters, extra};
    device.enqueue(stream, [&device, launch = launchOf(device, node)] { device.runKernel(launch); });
  });
}

int cuGraphCreate(CuHandle* graph, unsigned) {
  return Device::get().call(__func__, Needs::Context,
                            [&](Device& device) { *graph = device.graphs.add(std::make_shared<Graph>()); });
}

int cuGraphDestroy(CuHandle graph) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) { device.graphs.remove(graph); });
}

int cuGraphAddKernelNode_v2(CuHandle* node, CuHandle graph, const CuHandle* dependencies, size_t count,
                            const CuKernelNode* kernel) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    static Handle lastNode = 0;
    Graph& target = *device.graphs[graph];
    for (size_t i = 0; i < count; ++i) nodeOf(target, dependencies[i]);
    *node = lastNode += 16;
    target.nodes.push_back({*node, kernel->function, launchOf(device, *kernel), {dependencies, dependencies + count}});
  });
}

int cuGraphInstantiateWithFlags(CuHandle* exec, CuHandle graph, uint64_t) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    *exec = device.graphExecs.add(std::make_shared<Graph>(*device.graphs[graph]));
  });
}

int cuGraphExecKernelNodeSetParams_v2(CuHandle exec, CuHandle node, const CuKernelNode* kernel) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    Graph::Node& target = nodeOf(*device.graphExecs[exec], node);
    // A node's handle dies with the graph that it was added to.
    if (std::ranges::none_of(device.graphs.all(), [&](const auto& entry) {
          return std::ranges::count(entry.second->nodes, node, &Graph::Node::handle) != 0;
        })) {
      throw Failure(Result::InvalidValue, "the node's graph has been destroyed");
    }
    target.launch = launchOf(device, *kernel);
    target.function = kernel->function;
  });
}

int cuGraphExecDestroy(CuHandle exec) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) { device.graphExecs.remove(exec); });
}

int cuGraphLaunch(CuHandle exec, CuHandle stream) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.streams.refuseInCapture(stream);
    for (const Work& work : device.graphExecs[exec]->captured) device.enqueue(stream, work);
    device.enqueue(stream, [&device, nodes = device.graphExecs[exec]->nodes] { runGraph(device, nodes); });
  });
}
