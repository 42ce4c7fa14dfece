cmake_minimum_required(VERSION 3.21)
project(row_sum LANGUAGES CXX CUDA)

add_executable(row_sum main.cu row_sum.cu)

enable_testing()
foreach(columns 4 1000 4096 1001)
  add_test(NAME columns-${columns} COMMAND ./row_sum check ${columns})
  # Optional: with a case's name in its environment, launches can be asserted for each test.
  set_tests_properties(columns-${columns} PROPERTIES ENVIRONMENT KERNELGATE_CASE=columns-${columns})
endforeach()
