// RUN: bmm-opt %s --split-input-file --verify-diagnostics --canonicalize | bmm-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @round_trip
// CHECK: bmm.iota from %{{.*}} sizes(%{{.*}}) : tensor<?xi64>
// CHECK: bmm.slice %{{.*}} at [%{{.*}}, 7] by [1, -1]
// CHECK: bmm.insert %{{.*}} into %{{.*}} at [3, 0] by [1, 1]
// CHECK: bmm.scatter add %{{.*}} into %{{.*}}[%{{.*}}] wrap skip
func.func @round_trip(%x: tensor<5x8xf32>, %ids: tensor<1x1xi64>, %n: index)
    -> (tensor<?xi64>, tensor<5x8xf32>) {
  %count = bmm.iota from %n sizes(%n) : tensor<?xi64>
  %row = bmm.slice %x at [%n, 7] by [1, -1] : tensor<5x8xf32> -> tensor<1x8xf32>
  %y = bmm.insert %row into %x at [3, 0] by [1, 1] : tensor<1x8xf32> into tensor<5x8xf32>
  %z = bmm.scatter add %row into %y[%ids] wrap skip : tensor<1x8xf32> into tensor<5x8xf32>[tensor<1x1xi64>]
  return %count, %z : tensor<?xi64>, tensor<5x8xf32>
}

// -----

// CHECK-LABEL: @whole_tensors_fold
// CHECK-NEXT: return %arg0
func.func @whole_tensors_fold(%x: tensor<8xf32>, %y: tensor<8xf32>, %none: tensor<0xf32>) -> tensor<8xf32> {
  %a = bmm.slice %x at [0] by [1] : tensor<8xf32> -> tensor<8xf32>
  %b = bmm.insert %a into %y at [0] by [1] : tensor<8xf32> into tensor<8xf32>
  %c = bmm.insert %none into %b at [3] by [1] : tensor<0xf32> into tensor<8xf32>
  %d = bmm.concat(%none, %c) [0] : (tensor<0xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %d : tensor<8xf32>
}

// -----

// CHECK-LABEL: @a_flip_stays
// CHECK-NEXT: bmm.slice
func.func @a_flip_stays(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = bmm.slice %x at [7] by [-1] : tensor<8xf32> -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @past_the_end(%x: tensor<8xf32>) {
  // expected-error @below {{reaches outside dimension 0}}
  %y = bmm.slice %x at [2] by [2] : tensor<8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @before_the_start(%x: tensor<8xf32>, %part: tensor<4xf32>) {
  // expected-error @below {{reaches outside dimension 0}}
  %y = bmm.insert %part into %x at [2] by [-1] : tensor<4xf32> into tensor<8xf32>
  return
}

// -----

func.func @no_step(%x: tensor<8xf32>) {
  // expected-error @below {{steps must not be 0}}
  %y = bmm.slice %x at [2] by [0] : tensor<8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @too_few_offsets(%x: tensor<8x8xf32>) {
  // expected-error @below {{an offset and a step for each of 2 dimensions}}
  %y = bmm.slice %x at [2] by [1, 1] : tensor<8x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @unlike_parts(%a: tensor<4x2xf32>, %b: tensor<3x2xf32>) {
  // expected-error @below {{'tensor<3x2xf32>' is no part of}}
  %y = bmm.concat(%a, %b) [1] : (tensor<4x2xf32>, tensor<3x2xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @wrong_length(%a: tensor<4xf32>) {
  // expected-error @below {{its parts have the length 8}}
  %y = bmm.concat(%a, %a) [0] : (tensor<4xf32>, tensor<4xf32>) -> tensor<9xf32>
  return
}

// -----

func.func @too_many_indices(%table: tensor<9xf32>, %ids: tensor<5xi64>) {
  %y = bmm.pointwise(%table, %ids) : (tensor<9xf32>, tensor<5xi64>) -> tensor<5xf32> {
  ^bb0(%all: tensor<?xf32>, %id: i64):
    // expected-error @below {{needs an index for each dimension of its table}}
    %one = bmm.lookup %all[%id, %id] : tensor<?xf32>
    bmm.yield %one : f32
  }
  return
}

// -----

func.func @updates_of_another_rank(%x: tensor<9x8xf32>, %row: tensor<8xf32>, %ids: tensor<1xi64>) {
  // expected-error @below {{updates with one dimension in place of those that are indexed}}
  %y = bmm.scatter %row into %x[%ids] : tensor<8xf32> into tensor<9x8xf32>[tensor<1xi64>]
  return
}

// -----

func.func @a_sum_of_truths(%x: tensor<9xi1>, %new: tensor<2xi1>, %ids: tensor<2xi64>) {
  // expected-error @below {{cannot add values of 'i1'}}
  %y = bmm.scatter add %new into %x[%ids] : tensor<2xi1> into tensor<9xi1>[tensor<2xi64>]
  return
}

// -----

func.func @an_argument_has_its_place(%x: tensor<8xf32>, %y: tensor<8xf32>) {
  // expected-error @below {{must be the one use of a kernel's result}}
  %z = bmm.place %x in %y : tensor<8xf32> in tensor<8xf32>
  return
}
