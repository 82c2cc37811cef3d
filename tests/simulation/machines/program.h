#pragma once

#include "fs/cluster/brick_connection.h"
#include "fs/system/setup.h"
#include "rdma/link/transport.h"
#include "tests/simulation/machines/network.h"

namespace rdmafs::simulation {

/// What every simulated program has: a loop, and both ways to other machines.
struct Program : Immovable {
  Program(Network& wires, Machine& machine) : Program(wires, machine, machine.key_file) {}
  Program(Network& wires, Machine& machine, const Key& key)
      : loop(machine),
        tcp(wires, loop),
        rdma(loop, {}, machine.verbs),
        network{tcp, key, [this](const fs::Options& options) {
                  rdma.reconfigure(fs::rdma_config(options));
                  return &rdma;
                }} {}

  Process loop;
  Network::Socket tcp;
  rdma::Transport rdma;
  const fs::Network network;
};

}  // namespace rdmafs::simulation
