# Arguments for `monai.bundle onnx_export --args_file`. Without them the input's size is fixed.
use_trace: true
input_shape: [2, 5, 64, 96]
converter_kwargs:
  dynamo: false
  opset_version: 17
  input_names: [image]
  output_names: [pred]
  dynamic_axes:
    image: {0: batch, 2: height, 3: width}
    pred: {0: batch, 2: height, 3: width}
