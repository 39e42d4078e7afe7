cmake_minimum_required(VERSION 3.18)
project(thoughtloop CXX)

# Without cmake-js this builds the engine and its tests alone:
#   cmake -S . -B out -DLIBTORCH=<folder with lib/ and include/> && cmake --build out -t native_tests
add_subdirectory(native)
