// Runs an exported model of one float32 input on the numbers that it is given, from C++.
//
//   headrace export MODEL --to c -o exported
//   g++ -std=c++17 -I exported predict.cpp exported/libmodel.a -lm -pthread -o predict
//   ./predict 1 2 3 4
#include <iostream>
#include <string>
#include <vector>

#include "model.hpp"

int main(int argc, char **argv) {
  try {
    std::vector<float> input;
    for (int n = 1; n < argc; n++) input.push_back(std::stof(argv[n]));
    for (const headrace::Output &output : model::run(input)) {
      std::cout << output.name();
      for (float value : output.values<float>()) std::cout << ' ' << value;
      std::cout << '\n';
    }
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
