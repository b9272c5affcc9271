dverbs_script_test(docs.code code.sh)
if(DVERBS_INSTALL)
	dverbs_script_test(docs.man man.sh ${PROJECT_BINARY_DIR}/man)
endif()
