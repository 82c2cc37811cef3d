#pragma once

#include <string>
#include <vector>

// The commands of the rdmafs program. Each takes the words after its name and returns the exit
// status.

namespace rdmafs::tools {

using Words = std::vector<std::string>;

/// `commands` is the list of the others, for --help.
int mount_command(Words words, const std::string& commands);
int bench_command(Words words);
int doctor_command(Words words);
int status_command(Words words);

}  // namespace rdmafs::tools
