#pragma once

#include "tools/admin/administer.h"
#include "tools/admin/volume_edits.h"

// What the subcommands of `rdmafs volume` share.

namespace rdmafs::tools {

/// Prints the line if the outcome is a success.
Result<> announce(const Result<>& outcome, const std::string& line);

Result<> read_brick(const std::string& word, Address& address);
std::vector<std::string> split_urls(std::string_view text);
/// [replica N] [transport T] HOST[:PORT]... [force]
Result<> read_plan(const Words& words, VolumePlan& plan);

// In reshape/reshape_command.cpp.
int add_brick_command(Words words);
int remove_brick_command(Words words);
int replace_brick_command(Words words);
int rebalance_command(Words words);
int cancel_command(Words words);

// In upkeep/.
int scrub_command(Words words);
int freeze_command(Words words);
int thaw_command(Words words);

}  // namespace rdmafs::tools
