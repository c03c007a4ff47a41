find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)

add_executable(vmx-floors floors.cc)
target_compile_options(vmx-floors PRIVATE -O2 -march=native -mprefer-vector-width=512 -ffp-contract=fast)
target_link_libraries(vmx-floors PRIVATE CLI11::CLI11 Threads::Threads)
