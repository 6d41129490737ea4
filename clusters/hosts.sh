# Settings for single machines. Add a line for each, and run `ray up` again.
#
#   CUDA_VISIBLE_DEVICES   the GPUs to use, numbered as by nvidia-smi; empty for none
#   LMVCAT_PYTHON          the Python to install with, where the right one is not on PATH
#   LMVCAT_TORCH           torch's build: pypi, cu126 (drivers before 580, or V100 and older) or cpu
#   NODE_IP                the address at which the other machines reach this one

case "$(hostname -s)" in
    # gpu-box-2) export CUDA_VISIBLE_DEVICES=0,1 ;;
    # old-box) LMVCAT_PYTHON=/opt/python3.11/bin/python3 ;;
esac
