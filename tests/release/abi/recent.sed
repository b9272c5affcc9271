# Gives what include/infiniband/*_recent.h declares the names that it has in stock's headers.

# Padding, a field's offset, and structs of which only the start is ours to read.
/^recent_mlx5dv_context\.through_/d
s/^RECENT_PORT_ACTIVE_SPEED_EX_OFFSET (.*)/ibv_port_attr.active_speed_ex at \1 size 4/
/^recent_(mlx5dv_context|mr_init_attr) size/d

s/^recent_mlx5dv_context.reg_c0_value (at .*) size 4/mlx5dv_context.reg_c0 \1 size 8/
/reg_c0_mask/d
s/^recent_mlx5dv_/mlx5dv_/
s/^recent_/ibv_/

s/^RECENT_MLX5DV_MASK_/MLX5DV_CONTEXT_MASK_/
s/^RECENT_MLX5DV_FLAG_/MLX5DV_CONTEXT_FLAGS_/
s/^RECENT_MLX5DV_OPEN_/MLX5DV_CONTEXT_ATTR_MASK_/
s/^RECENT_MLX5DV_/MLX5DV_/
s/^RECENT_IN_ORDER_/IBV_QUERY_QP_DATA_IN_ORDER_/
s/^RECENT_MR_/IBV_REG_MR_MASK_/
s/^(RECENT_COMP_CNTR_OP_.*)(READ|WRITE)/\1RDMA_\2/
s/^RECENT_COMP_CNTR_OP_/IBV_QP_ATTACH_COMP_CNTR_OP_/
s/^RECENT_/IBV_/
