"""The spec, dates, the store and the plan. Loads no TensorFlow, Beam, Arrow or Airflow."""
