# Which shape is in the picture? The pictures are synthetic, one folder for each class.
# Draw them with: python dags/pipelines/make_data.py
version: 1
name: images
store: ../../headrace-store
source:
  path: ../../example-data/shapes
  format: images
columns:
  image: image
  label: string                    # the name of the file's folder
split:
  validation: {fraction: 0.15}
  test: {fraction: 0.15}
features:
  image: {op: image, size: [32, 32]}
label: {column: label, task: multiclass}
model: {kind: cnn}
training:
  augment: {flip: true, brightness: 0.2, contrast: 0.2}
