#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "saxpy.h"

static PyObject* py_saxpy(PyObject*, PyObject* arguments) {
  float a;
  Py_buffer x, y;
  int on_gpu;
  if (!PyArg_ParseTuple(arguments, "fy*w*p", &a, &x, &y, &on_gpu)) return nullptr;
  const char* error = x.len != y.len ? "x and y differ in length"
                                     : saxpy(a, static_cast<float*>(x.buf), static_cast<float*>(y.buf),
                                             x.len / sizeof(float), on_gpu);
  PyBuffer_Release(&x);
  PyBuffer_Release(&y);
  if (error) return PyErr_Format(PyExc_RuntimeError, "%s", error);
  Py_RETURN_NONE;
}

static PyObject* py_gpu_count(PyObject*, PyObject*) { return PyLong_FromLong(gpu_count()); }

static PyMethodDef methods[] = {
    {"saxpy", py_saxpy, METH_VARARGS, nullptr},
    {"gpu_count", py_gpu_count, METH_NOARGS, nullptr},
    {},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, methods};

PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
